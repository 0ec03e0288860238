//! `--verify-key` and `--signature-policy`.

mod keys;
mod listed;
mod policy;
mod repository;
mod search;
pub mod signer;
mod sources;

use self::signer::Signer;
use super::image::Image;
use super::pull;
use crate::support::{Ran, Run};

fn verify(image: Image, signer: &Signer) -> Ran {
    pull(&image.serve()).arg(signer.flag()).run()
}

impl Ran {
    #[track_caller]
    fn credits(self, signer: &Signer) -> Self {
        let ran = self.gives_the_demo();
        let annotations = &ran.json()["metadata"]["annotations"];
        assert_eq!(annotations["bundle-unpacker/verified-key"], signer.fingerprint());
        ran
    }

    #[track_caller]
    fn refuses(self, cause: &str) -> Self {
        assert_eq!(self.stdout, "");
        self.exits(5).says(cause)
    }
}
