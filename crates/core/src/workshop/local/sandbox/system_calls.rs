//! Refuses the system calls that lead round a sandbox on Linux.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

/// Two relatives of TCP that Landlock's rules for ports do not see.
const AF_SMC: u64 = 43;
const IPPROTO_SMC: u64 = 256;
/// The bit that gives each call a second number on x86-64.
const X32: i64 = 0x4000_0000;
/// The x32 numbers of the calls whose second number is not derived from the first.
const X32_IOCTL_AND_SENDS: [i64; 3] = [X32 | 514, X32 | 518, X32 | 538];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnixSockets {
    /// Unix sockets can be opened, since the mechanism keeps those outside out of reach.
    Allowed,
    Refused,
}

/// Runs `start` on a new thread that has the filter, which a process that it starts inherits. The runner's other
/// threads stay free. The thread is gone when this returns.
pub fn on_filtered_thread<T: Send + 'static>(
    unix_sockets: UnixSockets,
    start: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let filter = filter(unix_sockets).map_err(io::Error::other)?;
    let runtime = tokio::runtime::Handle::current();
    let thread = std::thread::spawn(move || {
        let _context = runtime.enter();
        let started = seccompiler::apply_filter(&filter).map_err(io::Error::other).and_then(|()| start());
        (rustix::thread::gettid(), started)
    });
    let (id, started) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    // A thread that has been joined is still there for a moment.
    while Path::new(&format!("/proc/self/task/{}", id.as_raw_nonzero())).exists() {
        std::thread::yield_now();
    }
    started
}

/// Returns the seccomp program that fails the refused calls with `EPERM`.
fn filter(unix_sockets: UnixSockets) -> Result<BpfProgram, seccompiler::BackendError> {
    let when = |argument, comparison, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let fast_open = |argument| when(argument, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN as u64);
    let mut sockets = vec![
        when(0, Eq, libc::AF_VSOCK as u64)?,
        when(0, Eq, AF_SMC)?,
        when(2, Eq, IPPROTO_SMC)?,
        when(2, Eq, libc::IPPROTO_MPTCP as u64)?,
    ];
    let mut refused = BTreeMap::from([
        // It opens sockets unseen by this filter.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The user's keys in the kernel.
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        // These type into the user's terminal.
        (libc::SYS_ioctl, vec![when(1, Eq, libc::TIOCSTI as _)?, when(1, Eq, libc::TIOCLINUX as _)?]),
        // With that flag, sending also connects.
        (libc::SYS_sendto, vec![fast_open(3)?]),
        (libc::SYS_sendmsg, vec![fast_open(2)?]),
        (libc::SYS_sendmmsg, vec![fast_open(3)?]),
    ]);
    if unix_sockets == UnixSockets::Refused {
        sockets.push(when(0, Eq, libc::AF_UNIX as u64)?);
        // One of such a pair can send to any address. A raw pair is the same thing.
        let of_type = |kind| when(1, MaskedEq(0xf), kind as u64);
        refused.insert(libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]);
    }
    refused.insert(libc::SYS_socket, sockets);
    if cfg!(target_arch = "x86_64") {
        let second_numbers = refused.keys().map(|call| call | X32).chain(X32_IOCTL_AND_SENDS);
        refused.extend(second_numbers.map(|call| (call, Vec::new())).collect::<Vec<_>>());
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
