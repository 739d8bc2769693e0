//! The one way in which a user's output file is written.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use super::Out;
use super::bgzf::Bgzf;
use crate::Result;
use crate::error::WithPath;

/// Lets `write` fill a file, or standard output if there is no path or it is `-`. A name that ends in `.gz` is
/// compressed as BGZF.
///
/// The file has no name until it is whole, so a failure or a kill leaves nothing behind, and an older file as it was.
/// It takes that file's permissions. A failed write names the path.
pub fn write_file(path: Option<&Path>, write: impl FnOnce(Out) -> Result<()>) -> Result<()> {
    let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
        return fill(Named { out: io::stdout(), path: Path::new("standard output") }, write);
    };
    // A device or a pipe cannot be replaced, and a link must not be.
    let older = path.metadata().ok();
    if older.as_ref().is_some_and(|older| !older.is_file()) {
        return fill(Named { out: File::create(path).at(path)?, path }, write);
    }
    let target = path.canonicalize().unwrap_or(path.into());
    let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::tempfile_in(folder).at(path)?;
    let mut reserving = Reserving { file: &draft, written: 0, reserved: RESERVED_BYTES };
    let out = Named { out: &mut reserving, path };
    if path.extension().is_some_and(|extension| extension == "gz") {
        let mut packer = Bgzf::new(out);
        write(&mut packer)?;
        packer.finish()?;
    } else {
        fill(out, write)?;
    }
    draft.set_len(reserving.written).at(path)?;
    // A link cannot replace a file, so the draft has another name for a moment.
    let name = |name: &Path| give_name(&draft, name, older.as_ref());
    let named = tempfile::Builder::new().prefix("sweeplake-").suffix(".partial").make_in(folder, name).at(path)?;
    named.persist(&target).map_err(|error| error.error).at(path)
}

fn fill(out: impl Write + Send, write: impl FnOnce(Out) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Links the draft into its folder, or copies it where that cannot be done, as on NFS and macOS.
fn give_name(mut draft: &File, name: &Path, older: Option<&Metadata>) -> io::Result<()> {
    let take_over = |file: &File| older.map_or(Ok(()), |older| inherit(file, older).and_then(|()| file.sync_data()));
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, linkat};
        take_over(draft)?;
        let open = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(draft));
        if linkat(CWD, open, CWD, name, AtFlags::SYMLINK_FOLLOW).is_ok() {
            return Ok(());
        }
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if older.is_some() { 0o600 } else { 0o666 });
    let mut copy = options.write(true).create_new(true).open(name)?;
    let copied = draft.rewind().and_then(|()| io::copy(&mut draft, &mut copy)).and_then(|_| take_over(&copy));
    copied.inspect_err(|_| drop(std::fs::remove_file(name)))
}

/// Gives a file the owner, group and mode of an older one. If it cannot have that group, its own gets no access.
#[cfg(unix)]
fn inherit(file: &File, older: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    // Only root may give a file away.
    let owned = fchown(file, Some(older.uid()), Some(older.gid())).or_else(|_| fchown(file, None, Some(older.gid())));
    let same_group = owned.is_ok() || file.metadata()?.gid() == older.gid();
    let mode = older.mode() & if same_group { 0o777 } else { 0o707 };
    // File systems without modes refuse to set even the one that they show.
    if file.metadata()?.mode() & 0o777 == mode { Ok(()) } else { file.set_permissions(PermissionsExt::from_mode(mode)) }
}

#[cfg(not(unix))]
fn inherit(file: &File, older: &Metadata) -> io::Result<()> {
    file.set_permissions(older.permissions())
}

const RESERVED_BYTES: u64 = 16 << 20;

/// Takes a large file's space ahead of its end, which spares ext4 an account of each block and a third of its time.
/// Setting the file's length gives back what is left.
struct Reserving<'a> {
    file: &'a File,
    written: u64,
    reserved: u64,
}

impl Write for Reserving<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written + bytes.len() as u64 > self.reserved {
            // If there is no room, a write will say so.
            #[cfg(target_os = "linux")]
            let _ =
                rustix::fs::fallocate(self.file, rustix::fs::FallocateFlags::KEEP_SIZE, self.reserved, RESERVED_BYTES);
            self.reserved += RESERVED_BYTES;
        }
        self.file.write(bytes).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Puts the path into each error, where it survives whatever library wraps that.
struct Named<'a, W> {
    out: W,
    path: &'a Path,
}

impl<W> Named<'_, W> {
    fn name(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(|error| self.name(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(|error| self.name(error))
    }
}
