use crate::Folder;
use crate::process::run;

/// A certificate that signs itself, in files that the servers can read.
#[derive(Debug)]
pub struct Certificate {
    /// The path of the certificate.
    pub path: String,
    /// The path of its private key.
    pub key: String,
    /// Where they are.
    pub folder: Folder,
}

impl Certificate {
    /// Makes one that is valid for `name`, such as `IP:127.0.0.1` or `DNS:localhost`.
    #[must_use]
    pub fn create(name: &str) -> Self {
        let folder = Folder::create();
        let [path, key] = ["certificate", "key"].map(|file| folder.join(file).display().to_string());
        // Certificates that are trusted together need different subjects.
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={} \
             -addext subjectAltName={name} -addext basicConstraints=critical,CA:FALSE",
            fastrand::u64(..)
        );
        run(folder.unprivileged("openssl").args(request.split(' ')).args(["-out", &path, "-keyout", &key]));
        Self { path, key, folder }
    }
}
