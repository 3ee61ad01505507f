//! Keeping the passwords of the command line from other users of the machine.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::config::{is_sensitive, leading_name};
use crate::system;

/// Returns the arguments after the program's name, and leaves only stars of their secrets for `ps` to show.
/// No other thread may exist yet.
pub fn take_arguments() -> Vec<OsString> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let (mut is_secret, mut awaits_secret) = (false, false);
    let public_len = |arg: &OsString| match arg.as_bytes().strip_prefix(b"--") {
        // A first value may start with dashes.
        Some(option) if !awaits_secret => {
            let name = leading_name(option);
            is_secret = is_sensitive(name.as_bytes());
            awaits_secret = is_secret && name.len() == option.len();
            if is_secret { "--".len() + name.len() + "=".len() } else { arg.len() }
        }
        _ => {
            awaits_secret = false;
            if is_secret { 0 } else { arg.len() }
        }
    };
    system::mask_arguments(&Vec::from_iter(args.iter().map(public_len)));
    args
}
