//! Makes terminals in the sandbox's own `/dev/pts`, and gives one to a program.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;

use rustix::fs::{Mode, OFlags};

/// Gives the server's end, then the program's.
#[expect(unsafe_code)]
pub fn open() -> io::Result<[OwnedFd; 2]> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    // SAFETY: both calls take an open descriptor and no pointer, and the second gives a new
    // descriptor that nothing else owns.
    let theirs = unsafe {
        if libc::unlockpt(ours.as_raw_fd()) != 0 {
            return Err(io::Error::last_os_error());
        }
        match libc::ioctl(ours.as_raw_fd(), libc::TIOCGPTPEER, flags.bits()) {
            -1 => return Err(io::Error::last_os_error()),
            theirs => OwnedFd::from_raw_fd(theirs),
        }
    };
    // Without this, erasing a character of several bytes would leave some behind.
    let mut settings = rustix::termios::tcgetattr(&theirs)?;
    settings.input_modes |= rustix::termios::InputModes::IUTF8;
    rustix::termios::tcsetattr(&theirs, rustix::termios::OptionalActions::Now, &settings)?;
    Ok([ours, theirs])
}

/// Makes the program lead a session that its standard input controls.
#[expect(unsafe_code)]
pub fn attach(command: &mut std::process::Command) {
    let lead = || {
        rustix::process::setsid()?;
        // SAFETY: standard input is open, as it has just been set.
        rustix::process::ioctl_tiocsctty(unsafe { std::os::fd::BorrowedFd::borrow_raw(0) })?;
        // A server that was started in the background ignores some of these, and so would we.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls that are safe after a fork.
    unsafe { command.pre_exec(lead) };
}
