//! Runs independent pieces of work at once, and keeps their results in order.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};
use std::thread::Builder;

use crate::session::receive;
use crate::{Error, Result, Session};

/// Operators are parallel inside, so more at once would only cost memory and open files.
const MAX_THREADS: usize = 8;

/// Plans are walked by recursion, and those of the views are deep.
const STACK_BYTES: usize = 32 << 20;

/// `work` for each number below `count`, on threads that may wait for streams. A failure stops new work.
pub fn side_by_side<T: Send>(
    session: &Session,
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    on_threads(session.width(), (0..count).collect(), work)
}

/// [`side_by_side`] for items, on at most this many `threads`, of which the caller's is one.
pub(crate) fn on_threads<I: Send, T: Send>(
    threads: usize,
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let count = items.len();
    let waiting = Mutex::new(items.into_iter().enumerate());
    let waiting = || waiting.lock().unwrap_or_else(PoisonError::into_inner);
    let worker = || {
        let taken = std::iter::from_fn(|| waiting().next());
        taken
            .map(|(index, item)| (index, work(item).inspect_err(|_| waiting().by_ref().for_each(drop))))
            .collect::<Vec<_>>()
    };
    let mut done: Vec<(usize, Result<T>)> = std::thread::scope(|scope| {
        let spawn = |_| Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        let others = (1..threads.min(MAX_THREADS).min(count)).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let mut done = worker();
        done.extend(others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))));
        Ok::<_, Error>(done)
    })?;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Maps `items` on rayon's pool, at most twice `width` ahead of `consume`, which takes the results in order.
pub fn in_order<I: Sync, T: Send>(
    items: &[I],
    width: usize,
    map: impl Fn(&I) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let map = &map;
    rayon::scope_fifo(|scope| {
        let mut started = items.iter().map(|item| {
            let (sender, mapped) = sync_channel(1);
            scope.spawn_fifo(move |_| drop(sender.send(map(item))));
            mapped
        });
        let mut ahead: VecDeque<_> = started.by_ref().take(2 * width - 1).collect();
        // If a job has panicked, the scope passes that on.
        while let Some(result) = ahead.pop_front().and_then(|mapped| receive(&mapped)) {
            ahead.extend(started.next());
            consume(result?)?;
        }
        Ok(())
    })
}
