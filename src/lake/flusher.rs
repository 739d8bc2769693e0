//! Gives a growing file to the disk in pieces, so that little is left to wait for at its end.

use std::fs::File;
use std::io;
use std::panic::resume_unwind;
use std::thread::{Builder, JoinHandle};

const PIECE_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub(crate) struct Flusher {
    /// The thread that waits for the disk, and the length of the file when it began.
    thread: Option<JoinHandle<io::Result<()>>>,
    flushed: u64,
}

impl Flusher {
    /// Call it after a write. It does not wait.
    pub fn follow(&mut self, file: &File) -> io::Result<()> {
        let length = file.metadata()?.len();
        if length >= self.flushed + PIECE_BYTES && self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            self.join()?;
            let file = file.try_clone()?;
            self.thread = Some(Builder::new().spawn(move || file.sync_data())?);
            self.flushed = length;
        }
        Ok(())
    }

    /// Waits until the whole file is on the disk.
    pub fn finish(mut self, file: &File) -> io::Result<()> {
        file.sync_all().and(self.join())
    }

    /// The system reports a failed write only once, so its error must not be lost.
    fn join(&mut self) -> io::Result<()> {
        self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    }
}
