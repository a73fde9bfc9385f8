//! CLIENT TRACKING and its companions.

use super::words::on_or_off;
use crate::{
    node::Parts,
    session::clients::{State, Tracker, TrackingMode},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, excerpt, keyword},
    fail, require,
};

pub fn tracking(cx: &mut Parts, args: &Args) -> Outcome {
    let mut tracker = Tracker::default();
    let mut options = Options(&args[3..]);
    let mut prefixes = Vec::new();
    let [mut broadcast, mut opt_in, mut opt_out] = [false; 3];
    while let Some(word) = options.word() {
        match &word[..] {
            b"redirect" if options.left() > 0 => {
                require!(tracker.redirect.is_none(), "ERR A client can only redirect to a single other client");
                let id = *tracker.redirect.insert(options.integer()? as u64);
                require!(
                    cx.sessions.clients.by_id(id).is_some(),
                    "ERR The client ID you want redirect to does not exist"
                );
            }
            b"prefix" => prefixes.push(options.value()?),
            b"bcast" => broadcast = true,
            b"optin" => opt_in = true,
            b"optout" => opt_out = true,
            b"noloop" => tracker.no_loop = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    if !on_or_off(args[2])? {
        let current = cx.sessions.clients.current_key();
        cx.sessions.tracking.stop(&mut cx.sessions.clients, current);
        return Ok(cx.core.reply.ok());
    }
    let earlier = cx.client().tracking.as_deref();
    let was = |mode| earlier.is_some_and(|earlier| earlier.mode == mode);
    let first_disable = "before disabling tracking for this client, and then re-enabling it with a different mode.";
    require!(broadcast || prefixes.is_empty(), "ERR PREFIX option requires BCAST mode to be enabled");
    require!(
        earlier.is_none() || was(TrackingMode::Broadcast) == broadcast,
        "ERR You can't switch BCAST mode on/off {first_disable}"
    );
    require!(!(broadcast && (opt_in || opt_out)), "ERR OPTIN and OPTOUT are not compatible with BCAST");
    require!(!(opt_in && opt_out), "ERR You can't use both OPTIN and OPTOUT");
    require!(
        !(opt_in && was(TrackingMode::OptOut) || opt_out && was(TrackingMode::OptIn)),
        "ERR You can't switch OPTIN/OPTOUT mode {first_disable}"
    );
    check_overlap(&prefixes, earlier)?;
    tracker.prefixes = prefixes
        .iter()
        .map(|prefix| prefix.to_vec())
        .chain((broadcast && prefixes.is_empty()).then(Vec::new))
        .collect();
    let modes = [(broadcast, TrackingMode::Broadcast), (opt_in, TrackingMode::OptIn), (opt_out, TrackingMode::OptOut)];
    tracker.mode = modes.into_iter().find_map(|(chosen, mode)| chosen.then_some(mode)).unwrap_or_default();
    cx.sessions.tracking.start(&mut cx.sessions.clients, tracker);
    Ok(cx.core.reply.ok())
}

/// In sorted order, a prefix of another comes directly before one that it is a prefix of.
fn check_overlap(new: &Args, earlier: Option<&Tracker>) -> Outcome {
    let old = earlier.into_iter().flat_map(|tracker| &tracker.prefixes).map(|prefix| (&prefix[..], usize::MAX));
    let mut all: Vec<_> = new.iter().copied().zip(0..).chain(old).collect();
    all.sort_unstable();
    let overlap =
        all.windows(2).find(|pair| pair[1].0.starts_with(pair[0].0) && pair[0].1.min(pair[1].1) != usize::MAX);
    let Some(&[first, second]) = overlap else { return Ok(()) };
    let (given, other) = if first.1 < second.1 { (first, second) } else { (second, first) };
    let which = if other.1 == usize::MAX { "an existing" } else { "another provided" };
    fail!(
        "ERR Prefix '{}' overlaps with {which} prefix '{}'. Prefixes for a single client must not overlap.",
        excerpt(given.0),
        excerpt(other.0)
    )
}

pub fn caching(cx: &mut Parts, args: &Args) -> Outcome {
    let Some(tracker) = &cx.client().tracking else {
        fail!(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled"
        )
    };
    match &keyword(args[2])[..] {
        b"yes" => require!(
            tracker.mode == TrackingMode::OptIn,
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
        ),
        b"no" => require!(
            tracker.mode == TrackingMode::OptOut,
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
        ),
        _ => return Err(Error::SYNTAX),
    }
    cx.client_mut().state.insert(State::CACHING);
    Ok(cx.core.reply.ok())
}

pub fn redirection(cx: &mut Parts, _: &Args) -> Outcome {
    Ok(cx.core.reply.integer(cx.client().tracking.as_ref().map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)))
}

pub fn info(cx: &mut Parts, args: &Args) -> Outcome {
    let client = cx.client();
    let caching = cx.client().is(State::CACHING);
    let flags = client.tracking.as_ref().map_or(vec!["off"], |tracker| {
        let mode: &[&str] = match tracker.mode {
            TrackingMode::Reads => &[],
            TrackingMode::Broadcast => &["bcast"],
            TrackingMode::OptIn => &["optin", "caching-yes"][..1 + usize::from(caching)],
            TrackingMode::OptOut => &["optout", "caching-no"][..1 + usize::from(caching)],
        };
        [
            &["on"],
            mode,
            tracker.no_loop.then_some("noloop").as_slice(),
            tracker.redirect_broken.then_some("broken_redirect").as_slice(),
        ]
        .concat()
    });
    let prefixes: Vec<_> = client.tracking.iter().flat_map(|tracker| &tracker.prefixes).cloned().collect();
    cx.core.reply.map(3);
    cx.core.reply.field("flags").set(flags.len());
    flags.into_iter().for_each(|flag| cx.core.reply.bulk(flag));
    cx.core.reply.field("redirect");
    redirection(cx, args)?;
    Ok(cx.core.reply.field("prefixes").bulks(prefixes))
}
