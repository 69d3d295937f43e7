use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::watchdog::Watchdog;

/// The user and group `nobody`.
const NOBODY: u32 = 65_534;

/// A temporary folder, removed when it is dropped or this process dies.
#[derive(Debug)]
pub struct Folder {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Folder {
    /// Creates an empty folder.
    #[must_use]
    pub fn create() -> Self {
        let folder = TempDir::with_prefix("testbed-").expect("a temporary folder");
        // The pause lets the server that writes here stop first.
        let watchdog = Watchdog::new(r#"sleep 2; rm -rf "$1""#, folder.path());
        Self { folder, _watchdog: watchdog }
    }

    /// Where the folder is.
    #[must_use]
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The path of `name` in the folder.
    #[must_use]
    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// A command that works in this folder. Databases refuse to run as root, so root hands both to `nobody`.
    pub(crate) fn unprivileged(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path());
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(self.path(), Some(NOBODY), Some(NOBODY)).expect("root gives the folder away");
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}
