//! Electing a leader among the Sentinels, which then chooses and promotes a replica.

use super::{Address, Context, Group, Instance, Report, Request, group::BEAT_MILLIS};
use std::cmp::Reverse;

const BALLOT_MILLIS: u64 = 1500;
/// How long the leader waits for replicas that are up to say how far they are.
const SURVEY_MILLIS: u64 = 1000;
/// Longer than a primary waits for its heir to catch up.
const HANDOVER_MILLIS: u64 = 8000;

pub(super) struct Failover {
    epoch: u64,
    stage: Stage,
    since: u64,
}

#[derive(Clone, PartialEq)]
enum Stage {
    Electing,
    Choosing,
    Promoting(Address),
    HandingOver(Address),
    /// The new primary is announced, and the leader points the other replicas at it.
    Finishing,
}

impl Group {
    pub fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    pub(super) fn is_finishing_failover(&self) -> bool {
        self.failover.as_ref().is_some_and(|failover| failover.stage == Stage::Finishing)
    }

    /// How many votes make a leader.
    pub fn majority(&self) -> usize {
        self.policy.quorum.max(self.sentinels.len().div_ceil(2) + 1)
    }

    pub(super) fn question(&self, cx: &Context) -> Request {
        let standing = self.failover.as_ref().filter(|failover| failover.stage == Stage::Electing);
        let (epoch, candidate) = standing.map_or((cx.current_epoch, None), |it| (it.epoch, Some(cx.id.clone())));
        Request::Opinion { primary: self.primary.clone(), epoch, candidate }
    }

    /// One vote in each epoch, for whoever asks first. Returns the last vote.
    pub(super) fn vote(&mut self, cx: &mut Context, epoch: u64, candidate: &str) -> Option<(String, u64)> {
        cx.note_epoch(epoch);
        if epoch > self.vote.1 && epoch >= cx.current_epoch {
            (self.vote, cx.is_unsaved) = ((Some(candidate.into()), epoch), true);
            cx.announce("+vote-for-leader", format!("{candidate} {epoch}"));
            if candidate != cx.id {
                self.rests_until = cx.now + self.policy.failover_timeout;
            }
        }
        self.vote.0.clone().map(|leader| (leader, self.vote.1))
    }

    /// SENTINEL FAILOVER, which asks no other Sentinel. Returns whether a replica is fit for it.
    pub fn order_failover(&mut self, cx: &mut Context) -> bool {
        let has_heir = self.choose_heir(cx.now).is_some();
        if has_heir {
            self.begin(cx, Stage::Choosing);
        }
        has_heir
    }

    fn begin(&mut self, cx: &mut Context, stage: Stage) {
        let epoch = cx.current_epoch.max(self.config_epoch).saturating_add(1);
        self.vote(cx, epoch, &cx.id.clone());
        cx.announce("+try-failover", self.subject(&self.primary));
        self.failover = Some(Failover { epoch, stage, since: cx.now });
        self.sentinels.values().for_each(|peer| self.send(cx, &peer.address, self.question(cx)));
        self.replicas().for_each(|(address, _)| self.send(cx, address, Request::Info));
    }

    fn enter(&mut self, cx: &Context, stage: Stage) {
        self.failover.iter_mut().for_each(|failover| (failover.stage, failover.since) = (stage.clone(), cx.now));
    }

    fn abort(&mut self, cx: &mut Context, channel: &'static str, rest: u64) {
        cx.announce(channel, self.subject(&self.primary));
        (self.failover, self.rests_until) =
            (None, self.rests_until.max(cx.now + rest + cx.random.u64(..BALLOT_MILLIS)));
    }

    pub(super) fn abandon_handover(&mut self, cx: &mut Context) {
        if self.failover.as_ref().is_some_and(|failover| matches!(failover.stage, Stage::HandingOver(_))) {
            self.abort(cx, "-failover-abort-no-good-slave", 0);
        }
    }

    pub(super) fn advance_failover(&mut self, cx: &mut Context) {
        if self.is_agreed_down
            && cx.now >= self.rests_until
            && (self.failover.is_none() || self.is_finishing_failover())
        {
            self.begin(cx, Stage::Electing);
        }
        let Some(Failover { epoch, stage, since }) = &self.failover else { return };
        let (epoch, since, age, timeout) = (*epoch, *since, cx.now - since, self.policy.failover_timeout);
        match stage.clone() {
            Stage::Electing => self.count_votes(cx, epoch, age),
            Stage::Choosing => self.promote(cx, since),
            Stage::Promoting(heir) | Stage::HandingOver(heir) if self.has_stepped_up(&heir, since) => {
                self.announce_promotion(cx, heir, epoch);
            }
            Stage::Promoting(heir) if age > timeout || self.is_down(&heir) => {
                self.abort(cx, "-failover-abort-slave-timeout", 0)
            }
            Stage::HandingOver(_) if age > HANDOVER_MILLIS => self.abort(cx, "-failover-abort-slave-timeout", 0),
            Stage::Promoting(_) | Stage::HandingOver(_) => {}
            Stage::Finishing => {
                let is_done = |(_, it): (&Address, &Instance)| it.health.is_down || self.is_linked_to_primary(it);
                if self.replicas().all(is_done) || age > timeout {
                    cx.announce("+failover-end", self.subject(&self.primary));
                    self.failover = None;
                }
            }
        }
    }

    fn count_votes(&mut self, cx: &mut Context, epoch: u64, age: u64) {
        let own = self.vote.0.as_ref().map(|leader| (leader, self.vote.1));
        let theirs =
            self.sentinels.values().filter_map(|peer| peer.vote.as_ref().map(|(leader, epoch)| (leader, *epoch)));
        let votes: Vec<_> = theirs.chain(own).filter(|vote| vote.1 >= epoch).collect();
        let wins = |vote: &(&String, u64)| votes.iter().filter(|other| *other == vote).count() >= self.majority();
        match votes.iter().copied().find(wins) {
            Some(winner) if winner == (&cx.id, epoch) && own == Some(winner) && self.is_agreed_down => {
                cx.announce("+elected-leader", self.subject(&self.primary));
                self.failover.iter_mut().for_each(|failover| failover.stage = Stage::Choosing);
                self.advance_failover(cx);
            }
            Some(_) => self.abort(cx, "-failover-abort-not-elected", self.policy.failover_timeout),
            None if age > BALLOT_MILLIS => self.abort(cx, "-failover-abort-not-elected", 0),
            None => {}
        }
    }

    fn promote(&mut self, cx: &mut Context, since: u64) {
        let has_answered = |(_, it): (&Address, &Instance)| it.health.is_down || it.reported_at >= since;
        if !self.replicas().all(has_answered) && cx.now - since < SURVEY_MILLIS {
            return;
        }
        let Some(heir) = self.choose_heir(cx.now) else {
            return self.abort(cx, "-failover-abort-no-good-slave", BEAT_MILLIS);
        };
        cx.announce("+selected-slave", self.subject(&heir));
        if self.down_since.is_some() {
            self.send(cx, &heir, Request::Follow(None));
            self.send(cx, &heir, Request::Info);
            self.enter(cx, Stage::Promoting(heir));
        } else {
            // A primary that is up pauses its writes until the heir has them all.
            self.send(cx, &self.primary, Request::HandOver(heir.clone()));
            self.enter(cx, Stage::HandingOver(heir));
        }
    }

    /// By priority, then offset, then run id. One to which the primary has already given way comes first.
    fn choose_heir(&self, now: u64) -> Option<Address> {
        let primary = self.primary_report();
        let longest_absence =
            self.down_since.map_or(0, |since| now - since) + self.policy.down_after.saturating_mul(10);
        let is_fit = |address: &Address, report: &Report| match self.down_since {
            // One that has restarted with nothing is no copy.
            Some(_) => report.link_down_millis <= longest_absence && (report.is_linked || report.offset > 0),
            None => report.is_linked && primary.is_some_and(|primary| primary.replicas.contains(address)),
        };
        let fresh = self.replicas().filter(|(_, it)| !it.health.is_down && now - it.reported_at <= 3 * BEAT_MILLIS);
        let reports = fresh.filter_map(|(address, instance)| Some((address, instance.report.as_ref()?)));
        let is_another = |report: &Report| primary.is_none_or(|primary| primary.run_id != report.run_id);
        let is_successor = |address: &Address| primary.is_some_and(|primary| primary.follows.as_ref() == Some(address));
        reports
            .filter(|(address, it)| is_another(it) && (is_successor(address) || it.priority > 0 && is_fit(address, it)))
            .min_by_key(|(address, it)| (!is_successor(address), it.priority, Reverse(it.offset), &it.run_id))
            .map(|(address, _)| address.clone())
    }

    fn has_stepped_up(&self, heir: &Address, since: u64) -> bool {
        let instance = self.instances.get(heir).filter(|instance| instance.reported_at >= since);
        instance.and_then(|instance| instance.report.as_ref()).is_some_and(|report| report.follows.is_none())
    }

    fn announce_promotion(&mut self, cx: &mut Context, heir: Address, epoch: u64) {
        cx.announce("+promoted-slave", self.subject(&heir));
        if self.failover.as_ref().is_some_and(|failover| matches!(failover.stage, Stage::HandingOver(_))) {
            // Their roles have changed already, but their config files and clients have not.
            self.send(cx, &heir, Request::Follow(None));
            self.send(cx, &self.primary, Request::Follow(Some(heir.clone())));
        }
        self.switch_primary(cx, heir, epoch);
        self.failover = Some(Failover { epoch, stage: Stage::Finishing, since: cx.now });
        self.repair(cx);
        self.probe(cx);
    }
}
