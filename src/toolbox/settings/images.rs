//! Where a CSV names images. Tests hold this list to `Csv::images`, which reads the same places.

use serde_json::Value;

use crate::olm::Csv;
use crate::toolbox::bundle::CSV_DEPLOYMENTS;
use crate::toolbox::json::item_pointers;

/// The JSON pointer of each field that may hold an image.
pub fn fields_in_csv(csv: &Value) -> Vec<String> {
    let mut fields = vec!["/metadata/annotations/containerImage".to_owned()];
    for related in item_pointers(csv, "/spec/relatedImages") {
        fields.push(format!("{related}/image"));
    }
    for container in containers(csv) {
        fields.push(format!("{container}/image"));
        for variable in item_pointers(csv, &format!("{container}/env")) {
            let name = csv.pointer(&format!("{variable}/name")).and_then(Value::as_str);
            if name.is_some_and(Csv::is_image_variable) {
                fields.push(format!("{variable}/value"));
            }
        }
    }
    fields
}

fn containers(csv: &Value) -> Vec<String> {
    let mut containers = Vec::new();
    for deployment in item_pointers(csv, CSV_DEPLOYMENTS) {
        for list in ["initContainers", "containers"] {
            containers
                .extend(item_pointers(csv, &format!("{deployment}/spec/template/spec/{list}")));
        }
    }
    containers
}
