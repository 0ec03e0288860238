//! Changes an installed CSV, which a plan's step never does. OLM follows the change, and rolls the
//! Deployments.
//!
//! 1. The CSV's label says `changing`. Until step 5, any later run starts again from here.
//! 2. A plan writes the CRDs, the other objects and the new rules. The old rules stay.
//! 3. The new roles are copied to the namespaces that the operator watches.
//! 4. The CSV gets the new spec, and goes back to `Pending`.
//! 5. The label gets the new fingerprint.
//! 6. Once the new pods run, the objects and rules that the bundle has dropped are deleted.
//!
//! The fingerprint is a label here, because OLM passes a CSV's annotations on to its pods, which
//! would then restart for any change.

mod go_types;
mod new_csv;
mod role_copies;
mod serving;
mod shipped_rbac;
mod writes;

pub use self::new_csv::{NewCsv, changes_pods};
pub use self::role_copies::copies_of_stale_roles;
pub use self::serving::dropped_serving_objects;
pub use self::shipped_rbac::{drop_old_entries, with_old_entries};
pub use self::writes::{is_updated, mark_as_changing, record_fingerprint, update_csv};
