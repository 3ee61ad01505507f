//! The system's log.

use std::ffi::CString;
use std::io;

/// The C library finds the log, and reconnects.
pub struct Syslog(());

impl Syslog {
    pub fn open(ident: &[u8], facility: libc::c_int) -> io::Result<Self> {
        // SAFETY: the library keeps the name, which ends in a zero and is never freed.
        unsafe { libc::openlog(CString::new(ident)?.into_raw(), libc::LOG_PID, facility) };
        Ok(Self(()))
    }

    pub fn write(&self, priority: libc::c_int, message: &str) -> io::Result<()> {
        let message = CString::new(message)?;
        // SAFETY: the format takes one C string, which outlives the call.
        unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) };
        Ok(())
    }
}
