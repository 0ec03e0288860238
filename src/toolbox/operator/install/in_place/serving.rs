//! Lists what OLM has made for a webhook or an API that a CSV no longer has. No I/O.
//!
//! OLM deletes such a webhook's configuration itself, but the rest only with the CSV.

use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

use crate::k8s::Kind;
use crate::olm::{Csv, Step};
use crate::toolbox::olm::generated::{secret_name, service_name};

pub fn dropped_serving_objects(old: &Csv, new: &Csv) -> Vec<Step> {
    let kept = serving_objects(new);
    let mut objects = serving_objects(old);
    objects.retain(|object| !object.is_among(&kept));
    objects
}

fn serving_objects(csv: &Csv) -> Vec<Step> {
    let mut objects = Vec::new();
    for api in &csv.spec.api_services.owned {
        let name = format!("{}.{}", api.version, api.group);
        objects.push(Step::new(&Kind::of::<APIService>(), &name));
    }
    for deployment in csv.servers() {
        let (service, secret) = (service_name(deployment), secret_name(deployment));
        objects.extend([
            Step::new(&Kind::SERVICE, &service),
            Step::new(&Kind::SECRET, &secret),
            Step::new(&Kind::ROLE, &secret),
            Step::new(&Kind::ROLE_BINDING, &secret),
            Step::new(&Kind::CLUSTER_ROLE_BINDING, &format!("{service}-system:auth-delegator")),
        ]);
    }
    objects
}
