//! CLIENT LIST and CLIENT KILL.

use crate::{
    args::{Args, Options, at_least, excerpt, integer, is, keyword, text},
    clients::{Client, ClientKey, State},
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    messaging::{Scope, TrackingMode},
};
use russet_resp::Protocol;

impl Engine {
    /// The far and near ends of a connection.
    pub fn addresses_of(&self, client: &Client) -> [String; 2] {
        match client.addresses {
            Some((far, near)) => [far.to_string(), near.to_string()],
            None if client.socket.is_some() => [(); 2].map(|()| format!("{}:0", self.settings.unix_socket)),
            None => Default::default(),
        }
    }

    pub fn describe_client(&self, key: ClientKey) -> String {
        let client = &self.clients[key];
        let ([far, near], [library, version]) = (self.addresses_of(client), &client.library);
        let [sub, psub, ssub] =
            Scope::ALL.map(|scope| client.subscriptions.as_ref().map_or(0, |own| own.of(scope).len()));
        let (multi, multi_memory) =
            client.transaction.as_ref().map_or((-1, 0), |it| (it.commands.len() as i64, it.memory));
        let redirect = client.tracking.as_ref().map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64);
        let (age, idle) = (self.clock.seconds_since(client.created), self.clock.seconds_since(client.last_active));
        let (input, output) = (&client.input, &client.output);
        let unsent = output.len() + client.follower.as_ref().map_or(0, |follower| follower.unsent(&self.log));
        let (fd, db) = (
            client.socket.as_ref().map_or(-1, |socket| socket.descriptor()),
            if key == self.current { self.db.selected() } else { client.db },
        );
        [
            format!("id={} addr={far} laddr={near} fd={fd} name={} age={age} idle={idle}", client.id, client.name),
            format!(
                "flags={} db={db} sub={sub} psub={psub} ssub={ssub} multi={multi} watch={}",
                flags(client),
                client.watched.len()
            ),
            format!(
                "qbuf={} qbuf-free={}",
                input.len().saturating_sub(client.consumed),
                input.capacity() - input.len()
            ),
            format!(
                "argv-mem=0 multi-mem={multi_memory} rbs={0} rbp={1} obl={1}",
                output.tail.capacity(),
                output.tail.len()
            ),
            format!("oll={} omem={unsent} tot-mem={}", output.chunks(), client.memory()),
            format!(
                "events={} cmd={}",
                if client.is(State::CONGESTED) { "rw" } else { "r" },
                client.last_command.map_or("NULL", |row| row.name)
            ),
            format!(
                "user={} redir={redirect} resp={}",
                self.user_name(client),
                if client.protocol == Protocol::Resp3 { 3 } else { 2 }
            ),
            format!("lib-name={library} lib-ver={version} io-thread=0"),
            format!(
                "tot-net-in={} tot-net-out={} tot-cmds={}",
                client.bytes_read, client.bytes_written, client.commands
            ),
        ]
        .join(" ")
    }
}

fn flags(client: &Client) -> String {
    let tracker = client.tracking.as_deref();
    let letters = [
        ('O', client.is(State::MONITOR)),
        ('S', client.is(State::FOLLOWER)),
        ('M', client.is(State::PRIMARY)),
        ('P', client.is(State::SUBSCRIBED)),
        ('x', client.transaction.is_some()),
        ('b', client.blocked.is_some() || client.is(State::POSTPONED)),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(|tracker| tracker.redirect_broken)),
        ('B', tracker.is_some_and(|tracker| tracker.mode == TrackingMode::Broadcast)),
        ('d', client.is(State::WATCH_BROKEN)),
        ('c', client.is(State::CLOSING)),
        ('U', client.socket.is_some() && client.addresses.is_none()),
        ('r', client.is(State::READ_ONLY)),
        ('e', client.is(State::NO_EVICT)),
        ('T', client.is(State::NO_TOUCH)),
    ];
    let flags: String = letters.into_iter().filter_map(|(letter, applies)| applies.then_some(letter)).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

fn keep_type(cx: &Engine, clients: &mut Vec<ClientKey>, name: &[u8]) -> Outcome {
    let wanted = match &keyword(name)[..] {
        b"normal" => State::empty(),
        b"master" => State::PRIMARY,
        b"replica" | b"slave" => State::FOLLOWER,
        b"pubsub" => State::SUBSCRIBED,
        _ => fail!("ERR Unknown client type '{}'", excerpt(name)),
    };
    Ok(clients.retain(|key| {
        (cx.clients[*key].state & (State::PRIMARY | State::FOLLOWER | State::SUBSCRIBED)).bits() == wanted.bits()
    }))
}

pub fn list(cx: &mut Engine, args: &Args) -> Outcome {
    let mut clients = cx.clients.connected();
    match &args[2..] {
        [] => {}
        [word, name] if is(word, "type") => keep_type(cx, &mut clients, name)?,
        [word, ids @ ..] if is(word, "id") && !ids.is_empty() => {
            let ids: Vec<_> = ids
                .iter()
                .map(|id| integer(id).map_err(|_| error!("ERR Invalid client ID")))
                .collect::<Outcome<_>>()?;
            clients = ids.into_iter().filter_map(|id| cx.clients.by_id(id as u64)).collect();
        }
        _ => return Err(Error::SYNTAX),
    }
    let lines: String = clients.into_iter().map(|key| cx.describe_client(key) + "\n").collect();
    Ok(cx.reply.text(lines))
}

pub fn kill(cx: &mut Engine, args: &Args) -> Outcome {
    let (mut doomed, is_old_form) = (cx.clients.connected(), args.len() == 3);
    let by_address = [b"addr", args[2]];
    let (mut options, mut skip_me) = (Options(if is_old_form { &by_address } else { &args[2..] }), !is_old_form);
    while let Some(filter) = options.word() {
        let (value, client) = (options.value()?, |key: &ClientKey| &cx.clients[*key]);
        match &filter[..] {
            b"id" => at_least(value, 1, "client-id should be greater than 0")
                .map(|id| doomed.retain(|key| client(key).id == id as u64))?,
            b"type" => keep_type(cx, &mut doomed, value)?,
            b"addr" => doomed.retain(|key| cx.addresses_of(client(key))[0].as_bytes() == value),
            b"laddr" => doomed.retain(|key| cx.addresses_of(client(key))[1].as_bytes() == value),
            b"user" => {
                require!(cx.acl.has_user(&text(value)), "ERR No such user '{}'", excerpt(value));
                doomed.retain(|key| cx.user_name(client(key)).as_bytes() == value);
            }
            b"maxage" => {
                let seconds = integer(value).map_err(|_| error!("ERR maxage is not an integer or out of range"))?;
                require!(seconds > 0, "ERR maxage should be greater than 0");
                doomed.retain(|key| cx.clock.seconds_since(client(key).created) >= seconds as u64);
            }
            b"skipme" if is(value, "yes") || is(value, "no") => skip_me = is(value, "yes"),
            _ => return Err(Error::SYNTAX),
        }
    }
    doomed.retain(|key| !skip_me || *key != cx.current);
    doomed.iter().for_each(|key| cx.disconnect(*key));
    require!(!(is_old_form && doomed.is_empty()), "ERR No such client");
    Ok(if is_old_form { cx.reply.ok() } else { cx.reply.count(doomed.len()) })
}
