//! The whole of docs/guide.md, with an unmodified OLM doing the installing.

use super::olm;
use crate::guide::{GUIDE, follow};

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn the_guide_leads_to_a_running_operator() {
    olm::start();
    follow(GUIDE);
}
