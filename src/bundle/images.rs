//! The images that a bundle names, which a disconnected cluster must mirror.

use std::collections::BTreeSet;

use super::Bundle;
use crate::json::Fields;

impl Bundle {
    pub fn images(&self) -> BTreeSet<&str> {
        let mut images = BTreeSet::from([self.csv.annotation("containerImage")]);
        images.extend(self.csv.items("/spec/relatedImages").iter().map(|it| it.text("/image")));
        for deployment in self.csv.items("/spec/install/spec/deployments") {
            let lists = ["/spec/template/spec/initContainers", "/spec/template/spec/containers"];
            for container in lists.iter().flat_map(|list| deployment.items(list)) {
                images.insert(container.text("/image"));
                let variables = container.items("/env").iter();
                let related = variables.filter(|it| it.text("/name").starts_with("RELATED_IMAGE"));
                images.extend(related.map(|it| it.text("/value")));
            }
        }
        images.remove("");
        images
    }
}
