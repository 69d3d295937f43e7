//! Hashes one function's keys and fingerprints. What is hashed here is a stored format.

use crate::key::{Algorithm, Digest, KeyPart, KeyWriter, Layout, Parts, Tag, name};
use crate::rejection::Rejection;

pub(super) struct Hashing<'a> {
    pub(super) algorithm: &'a Algorithm,
    pub(super) name: &'a str,
    pub(super) scope: Parts<'a>,
}

impl Hashing<'_> {
    /// Writes all that comes before a call's identity.
    #[inline(always)]
    pub(super) fn begin(&self, key: &mut KeyWriter, tag: Tag) {
        match self.algorithm {
            Algorithm::Local(_) => self.name.write_key(key),
            Algorithm::Stable(_) => name::portable(self.name).write_key(key),
        }
        (self.scope)(key);
        key.tag(tag);
    }

    /// Salted with the call's digest, so that a reader of the store cannot tell which calls had the same arguments.
    pub(super) fn fingerprint(
        &self,
        layout: Layout,
        salt: Digest,
        arguments: Parts<'_>,
    ) -> Result<[u8; 16], Rejection> {
        let salted = KeyWriter::digest(*self.algorithm, layout, |key| {
            self.begin(key, Tag::Arguments);
            salt.write_key(key);
            arguments(key);
        })?;
        Ok(salted.as_chunks().0[0])
    }
}
