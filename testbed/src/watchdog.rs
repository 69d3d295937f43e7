use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that cleans up if this process ends without dropping it: on Ctrl-C, on `kill -9`, or from a `static`.
#[derive(Debug)]
pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// `script` finds `subject` in `$1`.
    pub(crate) fn new(script: &str, subject: impl AsRef<OsStr>) -> Self {
        // `read` returns when the pipe closes, and only our death closes it.
        let shell = Command::new("sh")
            .args(["-c", &format!("read _; {script}"), "watchdog"])
            .arg(subject)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
