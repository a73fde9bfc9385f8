//! Being the one operator that acts.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, Client};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const DURATION_SECONDS: u64 = 15;
/// It is renewed with this much left.
const GRACE_SECONDS: u64 = 10;
/// How long after a renewal its holder may act. The rest is for requests under way, and for clocks that differ.
const TERM: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);

/// Waits for the Lease, and then runs `work` for as long as the Lease is certain to be this operator's.
pub async fn lead(
    client: Client,
    name: &str,
    identity: &str,
    work: impl Future<Output = ()>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let manager = LeaseManagerBuilder::new(client.clone(), name)
        .with_namespace(client.default_namespace())
        .with_identity(identity)
        .with_duration(DURATION_SECONDS)
        .with_grace(GRACE_SECONDS);
    let (mut leading, renewal) = manager.build().await.context("cannot read the operator's Lease")?.watch().await;
    // The manager tells of a change of holder, but not of renewals that fail.
    let leases = Api::<Lease>::default_namespaced(client);
    let look = || async {
        let lease = timeout(PATIENCE, leases.get(name)).await.ok()?.ok()?;
        Some(term_left(&lease, identity, Timestamp::now()))
    };
    let lead = async {
        tracing::info!("waiting to be the leader");
        loop {
            leading.wait_for(|leading| *leading).await?;
            match look().await.filter(|left| !left.is_zero()) {
                Some(left) => break during_term(left, look, POLL, work).await,
                None => sleep(POLL).await,
            }
        }
    };
    let result = tokio::select! {
        result = lead => result,
        () = stop => Ok(()),
    };
    // With no one watching, the Lease is given up, and the next operator need not wait it out.
    drop(leading);
    timeout(PATIENCE, renewal).await.ok();
    result
}

/// A holder dates its own renewals, so they are on its clock.
fn term_left(lease: &Lease, identity: &str, now: Timestamp) -> Duration {
    let own = lease.spec.as_ref().filter(|spec| spec.holder_identity.as_deref() == Some(identity));
    let Some(renewed) = own.and_then(|spec| spec.renew_time.as_ref()) else { return Duration::ZERO };
    TERM.saturating_sub(now.duration_since(renewed.0).try_into().unwrap_or_default())
}

/// `look` gives what is left of the term, or `None` if it cannot tell.
async fn during_term<Look: Future<Output = Option<Duration>>>(
    left: Duration,
    look: impl Fn() -> Look,
    poll: Duration,
    work: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut end = Instant::now() + left;
    let mut work = std::pin::pin!(work);
    loop {
        let next_look = async {
            sleep(poll).await;
            look().await
        };
        // In this order, so that a process that was frozen does not act as it wakes.
        tokio::select! {
            biased;
            () = sleep_until(end) => bail!("the Lease was not renewed in time, so this operator stops"),
            left = next_look => end = left.map_or(end, |left| Instant::now() + left),
            () = &mut work => bail!("the controllers have stopped"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending};

    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_term_ends_before_the_lease_does_and_at_once_if_another_holds_it() {
        let lease = from_value(json!({"spec": {"holderIdentity": "a", "renewTime": "2026-01-01T00:00:00.000000Z"}}));
        let lease: Lease = lease.unwrap();
        let left =
            |identity, second| term_left(&lease, identity, format!("2026-01-01T00:00:{second}Z").parse().unwrap());
        assert_eq!([left("a", "05"), left("a", "13"), left("b", "05")].map(|it| it.as_secs()), [7, 0, 0]);
    }

    #[tokio::test]
    async fn work_stops_when_the_api_server_fails_or_hangs() {
        const SHORT: Duration = Duration::from_millis(500);
        for hangs in [false, true] {
            let looks = Cell::new(0);
            let look = || async {
                looks.set(looks.get() + 1);
                match looks.get() {
                    ..=3 => Some(SHORT),
                    _ if hangs => pending().await,
                    _ => None,
                }
            };
            let ended = timeout(20 * SHORT, during_term(SHORT, look, SHORT / 10, pending())).await.unwrap();
            assert!(ended.unwrap_err().to_string().contains("not renewed") && looks.get() > 3);
        }
    }
}
