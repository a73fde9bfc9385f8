use serde_json::json;

use crate::{
    client::Client,
    faults::Undo,
    kind::{REPOSITORY, TAGS},
    namespace::{Namespace, manifest},
    shell::run,
};

pub fn uninstalling_leaves_the_data_and_the_plain_manifest_takes_it_up(here: &Namespace) {
    const CACHE: &str = "redisstandalone/cache";
    here.apply(&manifest("RedisStandalone", "cache", &json!({})));
    here.wait(CACHE, "Ready");
    let (cache, pods) = (Client::new(here, "cache", 1), here.pods());
    cache.write(0..500);

    here.kind.uninstall();
    let image = format!("{REPOSITORY}:{}", TAGS[1]);
    let plain =
        include_str!("../../../deploy/operator.yaml").replace(concat!("russet:", env!("CARGO_PKG_VERSION")), &image);
    let _undo = Undo(|| {
        run(&mut here.kind.command("kubectl delete --ignore-not-found -f -"), &plain);
        here.kind.install_this_build();
    });
    cache.expect(0..500);

    // An older definition, which drops a field that the newer one has.
    let older =
        r#"[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/config"}]"#;
    here.kubectl(&format!("patch crd redisstandalones.russet.dev --type=json -p {older}"));
    let definitions = run(&mut here.kind.command("dist/usr/local/bin/russet crds"), "");
    run(&mut here.kind.command("kubectl apply --server-side --force-conflicts -f -"), &definitions);
    run(&mut here.kind.command("kubectl apply -f -"), &plain);
    here.edit(CACHE, json!({"config": {"timeout": "900"}}));
    here.wait(CACHE, "Ready");
    assert_eq!((cache.call("CONFIG GET timeout"), here.pods()), ("timeout\n900".into(), pods));
    cache.expect(0..500);
}

pub fn an_operator_for_one_namespace_needs_no_cluster_role(here: &Namespace) {
    let _undo = Undo(|| here.kind.install("--set watchNamespace="));
    here.kind.install(&format!("--set watchNamespace={}", here.name));
    assert_eq!(here.kubectl("get clusterroles -l app.kubernetes.io/name=russet -o name"), "");
    here.kubectl("apply -f examples/standalone.yaml");
    here.wait("redisstandalone/cache", "Ready");
}
