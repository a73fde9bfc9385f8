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
    /// Stands for its data, where a later run could take that over.
    label: Option<String>,
    /// It has all of its data, and keeps that without this connection.
    is_kept: bool,
}

impl Node {
    async fn keep(&mut self) -> Result<()> {
        if let Some(label) = &self.label {
            self.replay.keep(label).await?;
            self.is_kept = true;
        }
        Ok(())
    }
}

impl Restorer {
    /// Each node comes with the slots that it will own, or with none outside a cluster. No node's replay ends
    /// before all have their data. After an interruption, those that had it are not filled again.
    pub async fn into_nodes(&self, targets: &[(Endpoint, Option<SlotSet>)]) -> Result<Restored> {
        let left_out = unassigned_slots(targets).map_err(Error::Usage)?;
        if !left_out.is_empty() {
            tracing::warn!("slots {left_out} are given to no node, so their keys are not restored");
        }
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

    pub(crate) async fn fill_nodes(&self, targets: &[(Endpoint, Option<SlotSet>)]) -> Result<Restored> {
        let is_partial = |slots: &Option<SlotSet>| slots.as_ref().is_some_and(|slots| *slots != SlotSet::all());
        let splits = targets.len() > 1 || targets.iter().any(|(_, slots)| is_partial(slots));
        let is_by_whole_shards = self.replays_whole_shards(splits);
        let mut nodes = Vec::new();
        for (endpoint, slots) in targets {
            let label = self.fingerprint(&self.shares(slots.as_ref())).filter(|_| !is_by_whole_shards);
            let connection = Connection::open(endpoint, Timeouts::default()).await?;
            let (replay, is_kept) = match &label {
                Some(label) => Replay::resume_or_begin(connection, label).await?,
                None => (Replay::begin(connection).await?, false),
            };
            if is_kept {
                tracing::info!("{} has its data from an earlier run", endpoint.address);
            }
            nodes.push(Node { slots: slots.clone(), replay, label, is_kept });
        }
        let mut ended = 0;
        let outcome = async {
            let mut total = self.send_all(&mut nodes, is_by_whole_shards).await?;
            for node in &mut nodes {
                node.is_kept = false;
                total.add(node.replay.end(self.finish(true)).await?);
                ended += 1;
            }
            self.check_conflicts(&total).map(|()| total)
        };
        let error = match outcome.await {
            Ok(total) => return Ok(total),
            Err(error) => error,
        };
        for (index, node) in nodes.into_iter().enumerate() {
            let must_drop_data = index < ended || (node.is_kept && !error.is_transient());
            if must_drop_data && let Err(error) = node.replay.take_back().await {
                tracing::warn!("{error}");
            }
        }
        Err(error)
    }

    /// Gives the conflicts of the replays that were not the nodes' own.
    async fn send_all(&self, nodes: &mut [Node], is_by_whole_shards: bool) -> Result<Restored> {
        let mut total = Restored::default();
        if is_by_whole_shards {
            for source in &self.plan.sources {
                let Restored { conflict_count, conflicts, .. } = self.distribute(source, nodes).await?;
                total.add(Restored { conflict_count, conflicts, ..Restored::default() });
            }
        } else {
            let fills: Vec<_> = nodes.iter_mut().filter(|node| !node.is_kept).map(|node| self.fill(node)).collect();
            stream::iter(fills).buffer_unordered(PARALLEL_NODES).try_collect::<()>().await?;
        }
        Ok(total)
    }

    /// The sources that a node with these slots needs, and the slots that it keeps of each; `None` is all of them.
    fn shares(&self, own: Option<&SlotSet>) -> Vec<(&Source, Option<SlotSet>)> {
        let share = |source: &Source| match (own, &source.slots) {
            (Some(own), Some(offered)) => Some(own.intersection(offered)),
            (own, offered) => own.or(offered.as_ref()).cloned(),
        };
        let shares = self.plan.sources.iter().map(|source| (source, share(source)));
        shares.filter(|(_, slots)| slots.as_ref().is_none_or(|slots| !slots.is_empty())).collect()
    }

    /// A log can be replayed for some slots alone only if no command crosses slots, and beside another shard's
    /// keys only if a flush can tell them from its own.
    fn replays_whole_shards(&self, splits: bool) -> bool {
        let crosses_slots = splits && self.plan.sources.iter().any(|source| source.snapshot.cluster.is_none());
        (crosses_slots || self.plan.merges_by_key()) && self.plan.sources.iter().any(Source::has_log)
    }

    async fn fill(&self, node: &mut Node) -> Result<()> {
        for (source, slots) in self.shares(node.slots.as_ref()) {
            self.send_source(source, slots.as_ref(), &mut node.replay).await?;
        }
        node.keep().await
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
