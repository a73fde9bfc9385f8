//! A restore into the fenced nodes of a new deployment.

use futures::{StreamExt, TryStreamExt, stream};
use russet_client::{Connection, Endpoint, Error as ClientError, Timeouts};
use russet_resp::SlotSet;

use super::{
    Restored, Restorer,
    needs::mebibytes,
    replay::{Part, Replay},
};
use crate::{Error, Result, Source};

const PARALLEL_NODES: usize = 4;

struct Node {
    /// `None` outside a cluster.
    slots: Option<SlotSet>,
    replay: Replay,
}

impl Node {
    /// The slots that it keeps of a source; `None` is all of them.
    fn share(&self, source: &Source) -> Option<SlotSet> {
        match (&self.slots, &source.slots) {
            (Some(own), Some(offered)) => Some(own.intersection(offered)),
            (own, offered) => own.clone().or(offered.clone()),
        }
    }

    fn needs(&self, source: &Source) -> bool {
        self.share(source).is_none_or(|slots| !slots.is_empty())
    }
}

impl Restorer {
    /// Each node comes with the slots that it will own, or with none outside a cluster. The nodes keep their data
    /// only once all of them have it.
    pub async fn into_nodes(&self, targets: &[(Endpoint, Option<SlotSet>)]) -> Result<Restored> {
        self.fill_nodes(targets).await.map_err(|error| match error {
            Error::Server(ClientError::Refused { address, message, .. }) if message.starts_with("OOM") => {
                let size = mebibytes(self.plan.sources.iter().map(Source::bytes).sum());
                let known =
                    if self.plan.is_of_files() { String::new() } else { format!(", of {size} to replay in all") };
                Error::Usage(format!(
                    "{address} is too small: {message}{known}\nhelp: give it more memory, or add shards"
                ))
            }
            other => other,
        })
    }

    async fn fill_nodes(&self, targets: &[(Endpoint, Option<SlotSet>)]) -> Result<Restored> {
        let left_out = unassigned_slots(targets).map_err(Error::Usage)?;
        if !left_out.is_empty() {
            tracing::warn!("slots {left_out} are given to no node, so their keys are not restored");
        }
        let (mut nodes, mut total) = (Vec::new(), Restored::default());
        for (endpoint, slots) in targets {
            let replay = Replay::begin(Connection::open(endpoint, Timeouts::default()).await?).await?;
            nodes.push(Node { slots: slots.clone(), replay });
        }
        if self.replays_whole_shards(nodes.len() > 1 || !left_out.is_empty()) {
            for source in &self.plan.sources {
                let Restored { conflict_count, conflicts, .. } = self.distribute(source, &mut nodes).await?;
                total.add(Restored { conflict_count, conflicts, ..Restored::default() });
            }
        } else {
            let fills: Vec<_> = nodes.iter_mut().map(|node| self.fill(node)).collect();
            stream::iter(fills).buffer_unordered(PARALLEL_NODES).try_collect::<()>().await?;
        }
        let mut ended = 0;
        let outcome = async {
            for node in &mut nodes {
                total.add(node.replay.end(self.finish(true)).await?);
                ended += 1;
            }
            self.check_conflicts(&total)
        };
        if let Err(error) = outcome.await {
            for node in nodes.into_iter().take(ended) {
                if let Err(error) = node.replay.take_back().await {
                    tracing::warn!("{error}");
                }
            }
            return Err(error);
        }
        Ok(total)
    }

    /// A log can be replayed for some slots alone only if no command crosses slots, and beside another shard's
    /// keys only if a flush can tell them from its own.
    fn replays_whole_shards(&self, splits: bool) -> bool {
        let crosses_slots = splits && self.plan.sources.iter().any(|source| source.snapshot.cluster.is_none());
        (crosses_slots || self.plan.merges_by_key()) && self.plan.sources.iter().any(Source::has_log)
    }

    async fn fill(&self, node: &mut Node) -> Result<()> {
        for source in &self.plan.sources {
            if node.needs(source) {
                self.send_source(source, node.share(source).as_ref(), &mut node.replay).await?;
            }
        }
        Ok(())
    }

    async fn distribute(&self, source: &Source, nodes: &mut [Node]) -> Result<Restored> {
        let mut replayed = self.replay_in_child(source, false).await?;
        let mut link = replayed.snapshot().await?;
        for node in nodes.iter_mut() {
            node.replay.source(node.slots.as_ref(), false).await?;
        }
        let mut transfer = link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            for node in nodes.iter_mut() {
                node.replay.write(Part::Snapshot, bytes).await?;
            }
        }
        Ok(replayed.counts)
    }
}

/// No key may have two places to go.
fn unassigned_slots(targets: &[(Endpoint, Option<SlotSet>)]) -> std::result::Result<SlotSet, String> {
    let mut free = SlotSet::all();
    for (index, (endpoint, slots)) in targets.iter().enumerate() {
        let slots = slots.clone().unwrap_or_else(SlotSet::all);
        let taken = slots.difference(&free);
        if targets[..index].iter().any(|(earlier, _)| earlier.address == endpoint.address) {
            return Err(format!("{} is named twice", endpoint.address));
        } else if !taken.is_empty() {
            return Err(format!("slots {taken} are given to {} and to another node", endpoint.address));
        }
        free = free.difference(&slots);
    }
    Ok(free)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_goes_to_at_most_one_node() {
        let check = |nodes: &[(&str, Option<&str>)]| {
            let target = |(host, slots): &(&str, Option<&str>)| {
                (format!("redis://{host}").parse().unwrap(), slots.map(|slots| slots.parse().unwrap()))
            };
            unassigned_slots(&nodes.iter().map(target).collect::<Vec<_>>())
                .map_or_else(|error| error, |free| free.to_string())
        };
        assert_eq!(check(&[("a", None)]), "");
        assert_eq!(check(&[("a", Some("0-99")), ("b", Some("100-16383"))]), "");
        assert_eq!(check(&[("a", Some("0-99")), ("b", Some("101-16383"))]), "100");
        assert!(check(&[("a", Some("0-99")), ("b", None)]).starts_with("slots 0-99 are given to b:6379 and"));
        assert!(check(&[("a", Some("0-99")), ("a", Some("100-16383"))]).ends_with("is named twice"));
    }
}
