//! What every command shares: the runtime, the seed, the memory limit and the way to speak to the user.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::require;
use crate::{Error, Result};

/// The seed used unless another is given.
pub const DEFAULT_SEED: u64 = 1;

/// One of several processes that divide the units of work between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 0.
    index: usize,
    count: usize,
}

impl Shard {
    pub fn owns(self, unit: usize) -> bool {
        unit % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.trim().parse::<usize>().ok().zip(n.trim().parse().ok()));
        let (index, count) =
            numbers.filter(|&(i, n)| (1..=n).contains(&i)).ok_or("expected I/N, with I from 1 to N")?;
        Ok(Self { index: index - 1, count })
    }
}

/// Receives what a session tells its user.
pub trait Listener: Debug + Send + Sync {
    fn notice(&self, message: &str);

    /// A step of `total` items begins, or of unknown length if that is 0. The work advances the bar that is returned.
    fn progress(&self, step: &str, total: u64) -> ProgressBar;
}

/// Writes to standard error. A terminal also gets a bar for each step.
#[derive(Debug)]
pub struct StandardError;

/// Populations are analysed side by side, and share the terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

impl Listener for StandardError {
    fn notice(&self, message: &str) {
        BARS.suspend(|| eprintln!("note: {message}"));
    }

    fn progress(&self, step: &str, total: u64) -> ProgressBar {
        BARS.suspend(|| eprintln!("{step}"));
        let template =
            if total > 0 { "  {bar:40} {percent:>3}%  {eta} left" } else { "  {spinner} {human_pos}  {elapsed}" };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = BARS.add(ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        bar
    }
}

/// The context of imports, analyses and queries. They block: from async code, call them in `spawn_blocking`.
///
/// tokio drives streams and I/O; all arithmetic runs on rayon's global pool, whose size bounds the threads at work.
/// A clone shares the runtime, the listener and the flag that cancels.
#[derive(Clone, Debug)]
pub struct Session {
    runtime: Arc<Runtime>,
    /// Set it from any thread, and a running analysis or query fails with [`Error::Cancelled`] after its current batch.
    pub cancel: Arc<AtomicBool>,
    /// Standard error, unless you put another here.
    pub listener: Arc<dyn Listener>,
    pub seed: u64,
    /// Bytes of data that a command may hold. Sorts and queries spill beyond it, and what cannot spill is refused.
    pub memory_limit: Option<usize>,
    /// Tell the listener nothing.
    pub quiet: bool,
    /// Make only this share of the units, and publish nothing.
    pub shard: Option<Shard>,
}

impl Session {
    pub fn new() -> Result<Self> {
        // Plans are walked by recursion, and those of the views are deep.
        let runtime = Builder::new_multi_thread()
            .worker_threads(rayon::current_num_threads())
            .thread_stack_size(32 << 20)
            .enable_all()
            .build()?;
        Ok(Self {
            runtime: Arc::new(runtime),
            cancel: Arc::default(),
            listener: Arc::new(StandardError),
            seed: DEFAULT_SEED,
            memory_limit: None,
            quiet: false,
            shard: None,
        })
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub fn handle(&self) -> &Handle {
        self.runtime.handle()
    }

    /// Fails if work that cannot spill would hold more than the memory limit.
    pub fn require_memory(&self, work: &str, bytes: usize) -> Result<()> {
        require!(
            self.memory_limit.is_none_or(|limit| bytes <= limit),
            "{work} needs about {} MB, and cannot spill to disk\n  help: raise --memory-limit",
            bytes.div_ceil(1 << 20)
        );
        Ok(())
    }

    /// How many row groups or partitions to have in flight: one a thread, if the memory limit allows.
    pub(crate) fn width(&self) -> usize {
        self.memory_limit.map_or(usize::MAX, |limit| limit / (64 << 20)).clamp(1, rayon::current_num_threads())
    }

    pub fn notice(&self, message: impl AsRef<str>) {
        if !self.quiet {
            self.listener.notice(message.as_ref());
        }
    }

    /// Announces a step of `total` items, or of unknown length if that is 0.
    pub fn progress(&self, step: impl AsRef<str>, total: u64) -> ProgressBar {
        if self.quiet { ProgressBar::hidden() } else { self.listener.progress(step.as_ref(), total) }
    }

    /// Fails once [`Self::cancel`] is set.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Runs arithmetic on rayon's pool and waits for it. `work` must not wait on a stream.
pub fn compute<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

/// What a job on rayon's pool sends, or `None` if it panicked. A thread of the pool does other jobs meanwhile, since it
/// may be the only one.
pub(crate) fn receive<T>(from: &Receiver<T>) -> Option<T> {
    let mut patience = Duration::ZERO;
    loop {
        match from.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => {}
            ended => return ended.ok(),
        }
        patience = match rayon::yield_now() {
            Some(rayon::Yield::Executed) => Duration::ZERO,
            Some(rayon::Yield::Idle) => (2 * patience).clamp(Duration::from_micros(50), Duration::from_millis(1)),
            None => Duration::from_secs(1),
        };
    }
}

/// A count and its noun, for messages: `1 site`, `12,345 sites`.
pub(crate) fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// The first few names, for messages.
pub(crate) fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    let shown: Vec<String> = names.iter().take(5).map(|name| format!("{:?}", name.as_ref())).collect();
    shown.join(", ") + if names.len() > 5 { ", …" } else { "" }
}

/// The known name most like `name`.
pub(crate) fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(100).collect();
    known.into_iter().take(100_000).min_by_key(|other| strsim::levenshtein(&name, &other.to_lowercase()))
}
