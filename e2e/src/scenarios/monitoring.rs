use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    client::Client,
    namespace::{Namespace, manifest},
    prometheus::Prometheus,
    shell::{eventually, run},
};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

pub fn every_query_of_the_dashboard_and_the_alerts_finds_series(here: &Namespace) {
    let values = ["podMonitor.enabled=true", "podMonitor.interval=2s", "alerts.enabled=true", "dashboard.enabled=true"];
    let mut helm = here.kind.command("helm template russet charts/russet -s templates/monitoring.yaml");
    let rendered = run(helm.args(values.map(|value| format!("--set=monitoring.{value}"))), "");
    let objects: Vec<_> =
        serde_yaml::Deserializer::from_str(&rendered).map(|it| Value::deserialize(it).unwrap()).collect();
    let of_kind = |kind| objects.iter().find(|object| object["kind"] == kind).expect(&rendered);
    let [monitor, rules, dashboard] = ["PodMonitor", "PrometheusRule", "ConfigMap"].map(of_kind);

    let mut backup = here.backup_policy();
    backup["mirrors"] = json!([{"destination": format!("{}-mirror", here.archive())}]);
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 1, "backup": backup})));
    here.wait("rediscluster/shop", "Ready");
    Client::new(here, "shop", 1).write(0..100);
    let prometheus = Prometheus::start(here.kind, monitor);

    let dashboard: Value = serde_json::from_str(dashboard["data"]["russet.json"].as_str().unwrap()).unwrap();
    let panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let variables = [("$namespace", here.name.as_str()), ("$name", "shop"), ("$__rate_interval", "1m")];
    let fill =
        |query: &str| variables.iter().fold(query.to_string(), |query, (name, value)| query.replace(name, value));
    let mut queries: Vec<_> = panels.map(|target| fill(target["expr"].as_str().unwrap())).collect();
    // All is well, so an alert's test is left off. Verified appears only after a trial restore.
    let alerts = items(&rules["spec"]["groups"][0]["rules"]).map(|rule| rule["expr"].as_str().unwrap());
    let measured = |alert: &str| alert.trim_start_matches("absent(").split(' ').next().unwrap().to_string();
    queries.extend(alerts.filter(|alert| !alert.contains("Verified")).map(measured));
    for query in &queries {
        _ = eventually(
            || (query, prometheus.query(query)),
            |(_, series)| series.as_ref().is_ok_and(|it| it.contains("=>")),
        );
    }
    println!("  {} queries", queries.len());
}
