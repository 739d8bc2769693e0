//! A library for `LD_PRELOAD` that counts a program's changes to files, and from the one numbered `FAULT_AT` on makes
//! them fail as on a full disk. With `FAULT_SIGNAL` it raises that signal there instead. `tests/it/crashes.rs` builds it.

#![cfg(target_os = "linux")]

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const RTLD_NEXT: *mut c_void = -1isize as _;
const ENOSPC: c_int = 28;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn raise(signal: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

/// Standard streams and the runtime's event descriptors are not files of the lake.
fn is_file(descriptor: c_int) -> bool {
    descriptor > 2 && std::fs::read_link(format!("/proc/self/fd/{descriptor}")).is_ok_and(|path| path.is_absolute())
}

/// A full disk still lets a file be deleted.
fn fails(takes_space: bool) -> bool {
    static CHANGES: AtomicUsize = AtomicUsize::new(0);
    static SETTINGS: LazyLock<[Option<usize>; 2]> =
        LazyLock::new(|| ["FAULT_AT", "FAULT_SIGNAL"].map(|name| std::env::var(name).ok()?.parse().ok()));
    let [at, signal] = *SETTINGS;
    if !(takes_space || signal.is_some()) || at.is_none_or(|at| CHANGES.fetch_add(1, Ordering::SeqCst) < at) {
        return false;
    }
    signal.map(|signal| raise(signal as c_int));
    // SAFETY: the C library gives each thread a valid place for its error number.
    unsafe { *__errno_location() = ENOSPC };
    true
}

macro_rules! intercept {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty, if $fails:expr;)*) => {$(
        /// # Safety
        /// As for the C library's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            if $fails {
                return -1;
            }
            // SAFETY: the next definition is the C library's, which has this signature.
            unsafe {
                let real = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind),*) -> $result>(real)($($argument),*)
            }
        }
    )*};
}

intercept! {
    write(descriptor: c_int, bytes: *const c_void, count: usize) -> isize, if is_file(descriptor) && fails(true);
    fsync(descriptor: c_int) -> c_int, if fails(true);
    rename(from: *const c_char, to: *const c_char) -> c_int, if fails(true);
    mkdir(path: *const c_char, mode: u32) -> c_int, if fails(true);
    unlink(path: *const c_char) -> c_int, if fails(false);
}
