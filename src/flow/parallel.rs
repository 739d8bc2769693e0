//! Runs independent pieces of work at once, and keeps their results in order.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::session::compute;
use crate::{Result, Session};

/// Operators are parallel inside, so more at once would only cost memory and open files.
const MAX_THREADS: usize = 8;

/// `work` for each number below `count`, on threads that may wait for streams. A failure stops new work.
pub fn side_by_side<T: Send>(
    session: &Session,
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count);
        let done = indices.map(|index| (index, work(index).inspect_err(|_| next.store(count, Ordering::Relaxed))));
        done.collect::<Vec<_>>()
    };
    let mut done: Vec<(usize, Result<T>)> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..session.width().min(MAX_THREADS).min(count)).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Maps `items` on rayon's pool, `width` at a time, while `consume` takes the earlier results in order.
pub fn in_order<I: Sync, T: Send>(
    items: &[I],
    width: usize,
    map: impl Fn(&I) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    compute(|| {
        let mut ready = Vec::new();
        for wave in items.chunks(width).chain([&[][..]]) {
            let (consumed, mapped) = rayon::join(
                || ready.into_iter().try_for_each(&mut consume),
                || wave.par_iter().with_max_len(1).map(&map).collect::<Result<Vec<T>>>(),
            );
            ready = consumed.and(mapped)?;
        }
        Ok(())
    })
}
