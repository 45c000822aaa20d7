//! Why the kernel will not let us read a process, and what would.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// What the kernel's check depends on.
#[derive(Default)]
struct Circumstances {
    own_user: u32,
    their_user: Option<u32>,
    /// The kernel gives root the files of a process that may not be dumped.
    owner_of_its_files: Option<u32>,
    ptrace_scope: Option<u32>,
}

pub fn explain(pid: i32) -> String {
    let number = |text: &str| text.split_whitespace().next()?.parse().ok();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let circumstances = Circumstances {
        // SAFETY: no preconditions.
        own_user: unsafe { libc::getuid() },
        their_user: status
            .lines()
            .find_map(|line| number(line.strip_prefix("Uid:")?)),
        owner_of_its_files: fs::metadata(format!("/proc/{pid}/mem"))
            .ok()
            .map(|it| it.uid()),
        ptrace_scope: number(&scope),
    };
    format!(
        "no permission to read process {pid}: {}",
        circumstances.cause_and_cure(pid)
    )
}

impl Circumstances {
    fn cause_and_cure(&self, pid: i32) -> String {
        let sudo = format!("run `sudo accmon top {pid}`");
        let is_ours = |user: Option<u32>| user.is_none_or(|user| user == self.own_user);
        match self.ptrace_scope {
            Some(3..) => "kernel.yama.ptrace_scope is 3, which forbids that to everyone until a \
                reboot; start the program with ACCMON_METRICS or under `accmon run` instead"
                .into(),
            _ if self.own_user == 0 => "root needs CAP_SYS_PTRACE for that; start the container \
                with `--cap-add SYS_PTRACE`, or run this on the host"
                .into(),
            _ if !is_ours(self.their_user) => {
                format!("it belongs to another user; become that user, or {sudo}")
            }
            _ if !is_ours(self.owner_of_its_files) => {
                format!("it changed its user, or asked not to be dumped; {sudo}")
            }
            Some(scope @ 1..) => format!(
                "kernel.yama.ptrace_scope is {scope}; {sudo}, or `sudo sysctl kernel.yama.ptrace_scope=0`"
            ),
            _ => format!(
                "it has a group or capability that you lack, or a security module or container \
                 forbids it; {sudo}, or start the container with `--cap-add SYS_PTRACE`"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_cure() {
        let cases = [
            (1000, 1000, 1000, 1, "sysctl kernel.yama.ptrace_scope=0"),
            (1000, 33, 33, 1, "another user"),
            (1000, 1000, 0, 1, "not to be dumped"),
            (0, 33, 33, 1, "--cap-add SYS_PTRACE"),
            (0, 0, 0, 3, "ACCMON_METRICS"),
            (1000, 1000, 1000, 0, "security module"),
        ];
        for (own_user, theirs, owner, scope, expected) in cases {
            let circumstances = Circumstances {
                own_user,
                their_user: Some(theirs),
                owner_of_its_files: Some(owner),
                ptrace_scope: Some(scope),
            };
            let text = circumstances.cause_and_cure(7);
            assert!(text.contains(expected), "{text}");
        }
    }
}
