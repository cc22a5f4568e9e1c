//! For `LD_PRELOAD`. The file that `MUSTER_FAULT_FILE` names says at each call what goes wrong:
//! `hold-sync`, `fail-sync`, `full`, `read-only`, or a number of seconds to add to the wall clock.
//! `MUSTER_SYNC_DELAY_MS` makes each sync that much slower.

#![cfg(target_os = "linux")]
// Each function has the contract of the one in libc that it replaces.
#![allow(clippy::missing_safety_doc)]

use std::{ffi::CStr, time::Duration};

use libc::{c_char, c_int, c_void, syscall};

fn fault() -> String {
    std::env::var_os("MUSTER_FAULT_FILE")
        .and_then(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default()
}

fn fail(error: c_int) -> c_int {
    // SAFETY: the location is this thread's own, and always valid.
    unsafe { *libc::__errno_location() = error };
    -1
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fsync(file: c_int) -> c_int {
    while fault() == "hold-sync" {
        std::thread::sleep(Duration::from_millis(5));
    }
    if let Some(delay_ms) =
        std::env::var("MUSTER_SYNC_DELAY_MS").ok().and_then(|text| text.parse().ok())
    {
        std::thread::sleep(Duration::from_millis(delay_ms));
    }
    if fault() == "fail-sync" {
        fail(libc::EIO)
    } else {
        unsafe { syscall(libc::SYS_fsync, file) as c_int }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fdatasync(file: c_int) -> c_int {
    unsafe { fsync(file) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pwrite64(
    file: c_int,
    data: *const c_void,
    size: usize,
    offset: i64,
) -> isize {
    match fault().as_str() {
        "full" => fail(libc::ENOSPC) as isize,
        "read-only" => fail(libc::EROFS) as isize,
        _ => unsafe { syscall(libc::SYS_pwrite64, file, data, size, offset) as isize },
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    let is_database = unsafe { CStr::from_ptr(path) }.to_string_lossy().contains(".db");
    if is_database && flags & libc::O_ACCMODE != libc::O_RDONLY && fault() == "read-only" {
        return fail(libc::EROFS);
    }
    unsafe { syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    let outcome = unsafe { syscall(libc::SYS_clock_gettime, clock, time) } as c_int;
    if outcome == 0 && clock == libc::CLOCK_REALTIME {
        unsafe { (*time).tv_sec += fault().parse().unwrap_or(0) };
    }
    outcome
}
