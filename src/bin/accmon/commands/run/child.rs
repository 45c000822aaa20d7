//! Standing between a program and whoever started us: signals go down, the exit status comes up.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use libc::{SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const PASSED_ON: [c_int; 8] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT,
];

/// Runs the program to its end.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    // A signal that is ignored, as under nohup, must stay so for the program to inherit that.
    let caught: Vec<_> = (PASSED_ON.into_iter().filter(|&signal| !is_ignored(signal))).collect();
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught.iter().chain(&[SIGCHLD]))?;
    // SAFETY: prctl is async-signal-safe. This is how SIGKILL, which cannot be caught, is passed on.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    let mut child = command.spawn()?;
    let process = child.id() as libc::pid_t;
    unblock(SIGCHLD);
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        for info in signals.wait().filter(|info| is_news_to(process, info)) {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(process, info.si_signo) };
        }
    };
    caught.into_iter().for_each(restore_default);
    Ok(status)
}

/// The terminal sends Ctrl-C to the program as well as to us, and a second one often means "force".
fn is_news_to(process: libc::pid_t, info: &libc::siginfo_t) -> bool {
    match info.si_signo {
        SIGCHLD => false,
        SIGINT | SIGQUIT if info.si_code == libc::SI_KERNEL => false,
        // SAFETY: the kernel fills in the sender of these signals, or zeroes it.
        _ => (unsafe { info.si_pid() }) != process,
    }
}

/// Ends as the program did: with its exit code, or by the signal that killed it.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    restore_default(signal);
    unblock(signal);
    // SAFETY: no preconditions. A core dump of ours would overwrite the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::raise(signal);
    }
    // A container's first process cannot kill itself.
    ExitCode::from(128 + signal as u8)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and this only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn restore_default(signal: c_int) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

fn unblock(signal: c_int) {
    // SAFETY: all zeros is the empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}
