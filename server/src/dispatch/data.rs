//! Running a data command in its narrow context.

use crate::{
    base::allocator::used_memory,
    core::{Core, Request},
    log::WriteLog,
    session::{Sessions, clients::Wait},
};
use russet_commands::{Caller, Context, FollowUp, Handler, KeyWait, Outcome, args::Args, table::Row};

struct CurrentClient<'a> {
    sessions: &'a Sessions,
    request: &'a Request,
    log: &'a WriteLog,
    row: &'a Row,
}

impl Caller for CurrentClient<'_> {
    fn is_log(&self) -> bool {
        self.request.is_applying()
    }

    fn is_script(&self) -> bool {
        self.sessions.is_running_script()
    }

    fn can_wait(&self) -> bool {
        self.sessions.clients.current_can_wait(self.request)
    }

    fn room(&self) -> usize {
        self.request.room(used_memory() + self.log.uncommitted_length())
    }

    fn may_read_any_key(&self, args: &Args) -> bool {
        let user = self.sessions.clients.current().user.as_ref();
        user.is_none_or(|user| user.borrow().may_read_any_key(self.row, args))
    }
}

#[inline]
pub fn run(handler: Handler, sessions: &mut Sessions, core: &mut Core, row: &Row, args: &Args) -> Outcome {
    let caller = CurrentClient { sessions, request: &core.request, log: &core.log, row };
    let mut context = Context::new(&mut core.db, &mut core.reply, &mut core.effects, &core.limits, &caller);
    let outcome = handler(&mut context, args);
    if let Some(follow_up) = context.finish() {
        carry_out(sessions, core, *follow_up);
    }
    outcome
}

#[cold]
fn carry_out(sessions: &mut Sessions, core: &mut Core, follow_up: FollowUp) {
    if let Some(KeyWait { keys, kind, wakes_on_removal, timeout, retry_in, request }) = follow_up.wait {
        if let Some(delay) = retry_in {
            sessions.blocking.retry_at(&keys, core.clock.millis().saturating_add(delay.max(1)));
        }
        sessions.block(core, Wait::Keys { keys, kind, wakes_on_removal }, timeout, request);
    }
    if let Some(error) = follow_up.item_error {
        core.reply_error(&error);
    }
    if follow_up.logs_removals_apart {
        core.commit_removals();
    }
}
