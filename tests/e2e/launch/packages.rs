//! `launch` with a package, which it resolves itself.

use super::Plan;
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Run, Scratch};

#[test]
#[ignore = "needs a cluster"]
fn the_job_holds_its_bundle_to_what_the_catalog_says() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let image = plan.push(&bundle);
    let catalog =
        folder_of(&blobs(&format!("demo s 0.1.0; image {image}\ndemo s 0.2.0; image {image}")));
    let launch = |source| plan.launch(&[source, "--catalog"]).arg(catalog.path()).run();

    launch("package:demo@0.1.0").exits(0);
    plan.holds(&bundle);
    assert_eq!(
        plan.bundles()[0]["metadata"]["annotations"]["bundle-unpacker/source-package"],
        "demo/s@0.1.0"
    );
    launch("package:demo@0.1.0").exits(0).prints("unchanged");

    // Without its Job, the stored bundle must not pass for another version.
    plan.0.kubectl(["delete", "jobs", "--all"]).run().exits(0);
    launch("package:demo").exits(3).says("lists it as demo 0.2.0, but it is demo 0.1.0");
}
