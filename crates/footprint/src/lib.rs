//! The server's one unsafe call, apart so that the other crates can forbid any.

/// Linux maps 64 KiB or more around each function that runs, so a start leaves some 40 MiB of the program resident.
/// This unmaps them. They stay in the file cache while there is room, and come back when they are next used.
pub fn release_code() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        // From the linker: all that lies between them is read-only, and is never relocated.
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        const LARGEST_PAGE: usize = 64 << 10;
        let start = &raw const __executable_start;
        let length = ((&raw const etext).addr() - start.addr()) / LARGEST_PAGE * LARGEST_PAGE;
        // SAFETY: these pages are as the file has them, so they read the same once they are mapped again.
        if unsafe { libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED) } != 0 {
            return Err(std::io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, Ordering};

    static WRITTEN: AtomicU8 = AtomicU8::new(1);
    static RELOCATED: &[&str] = &["kept"];

    #[test]
    fn what_has_changed_since_the_program_was_loaded_stays() {
        WRITTEN.store(2, Ordering::Relaxed);
        super::release_code().unwrap();
        assert_eq!(
            (WRITTEN.load(Ordering::Relaxed), std::hint::black_box(RELOCATED)[0]),
            (2, "kept")
        );
    }
}
