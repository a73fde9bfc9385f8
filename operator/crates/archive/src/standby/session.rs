//! One connection from a standby's server: the handshake of replication, a copy, and then the log.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use russet_client::Endpoint;
use russet_protocol::{LiveSource, LogNote, StandbyOrder, StandbyProgress, StandbyState, replconf};
use russet_resp::{Limits, RequestParser, SlotSet};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    Feeder,
    feed::{Feed, Goal},
    live::LiveFeed,
    start,
    translate::Shape,
};
use crate::{Archive, Error, Restorer, Result, Time, backup::read_password, find_history, restore::ChildServer};

const POLL: Duration = Duration::from_millis(500);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A fault that lasts no longer is not worth a word, and nor is a short backlog.
const GRACE: Duration = Duration::from_secs(5);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_COMMAND: usize = 256 << 10;

/// The commands that the server sends.
struct Commands {
    socket: OwnedReadHalf,
    buffer: Vec<u8>,
}

/// What the server has asked for.
struct Terms {
    shape: Shape,
    order: StandbyOrder,
    source: Option<LiveSource>,
}

fn broken(cause: impl ToString) -> Error {
    Error::Usage(format!("the link to the standby's server has ended: {}", cause.to_string()))
}

/// A later session that has logged in ends this one.
pub async fn run(feeder: &Feeder, socket: TcpStream, is_replaced: &Notify) -> Result<()> {
    socket.set_nodelay(true).map_err(broken)?;
    let (reading, mut socket) = socket.into_split();
    let mut commands = Commands { socket: reading, buffer: Vec::new() };
    let terms = timeout(HANDSHAKE_LIMIT, shake_hands(feeder, &mut commands, &mut socket)).await.map_err(broken)??;
    is_replaced.notify_waiters();
    let goals = watch::Sender::new(Goal::new(terms.order));
    tokio::select! {
        outcome = feed(feeder, terms, goals.subscribe(), socket) => outcome,
        outcome = read_orders(commands, &goals) => outcome,
        () = is_replaced.notified() => Ok(()),
    }
}

impl Commands {
    async fn next(&mut self) -> Result<Vec<String>> {
        let mut parser = RequestParser::default();
        loop {
            // It sends blank lines while it loads a copy.
            self.buffer.drain(..self.buffer.iter().take_while(|byte| **byte == b'\n').count());
            if let Some(length) = parser.parse(&self.buffer, &Limits::LOG).map_err(broken)? {
                let words = parser.arguments(&self.buffer).map(|word| String::from_utf8_lossy(word).into()).collect();
                self.buffer.drain(..length);
                return Ok(words);
            }
            if self.buffer.len() > LONGEST_COMMAND {
                return Err(broken("it sent too long a command"));
            } else if self.socket.read_buf(&mut self.buffer).await.map_err(broken)? == 0 {
                return Err(broken("it closed the connection"));
            }
        }
    }
}

async fn shake_hands(feeder: &Feeder, commands: &mut Commands, socket: &mut OwnedWriteHalf) -> Result<Terms> {
    let password = read_password(&feeder.password_file).await?;
    let is_right = |given: &str| verify_slices_are_equal(given.as_bytes(), password.as_bytes()).is_ok();
    if !matches!(&commands.next().await?[..], [auth, _, given] if auth == "AUTH" && is_right(given)) {
        socket.write_all(b"-WRONGPASS this is a standby's feeder\r\n").await.map_err(broken)?;
        return Err(broken("it did not log in"));
    }
    let mut shape = Shape { slots: SlotSet::all(), databases: 1 };
    let (mut order, mut source) = (None, None);
    loop {
        socket.write_all(b"+OK\r\n").await.map_err(broken)?;
        match &commands.next().await?[..] {
            [_, name, value] if name == replconf::STANDBY_SLOTS => shape.slots = value.parse().map_err(broken)?,
            [_, name, value] if name == replconf::STANDBY_DATABASES => {
                shape.databases = value.parse().map_err(broken)?
            }
            [_, name, words @ ..] if name == replconf::STANDBY_SOURCE => source = LiveSource::from_words(words),
            [_, name, value] if name == replconf::STANDBY_ORDER => order = Some(value.parse().map_err(broken)?),
            [name, ..] if name == "PSYNC" => {
                return Ok(Terms { shape, source, order: order.ok_or(broken("it gave no order"))? });
            }
            _ => {}
        }
    }
}

async fn read_orders(mut commands: Commands, goals: &watch::Sender<Goal>) -> Result<()> {
    loop {
        if let [_, name, value] = &commands.next().await?[..]
            && name == replconf::STANDBY_ORDER
        {
            let order = value.parse().map_err(broken)?;
            if goals.borrow().order != order {
                tracing::info!("the order is now to {order}");
                goals.send_replace(Goal::new(order));
            }
        }
    }
}

/// Where the writes that follow a copy come from.
enum Origin {
    Archive(Box<Feed>),
    Cluster(LiveFeed),
}

async fn feed(feeder: &Feeder, terms: Terms, goals: watch::Receiver<Goal>, mut socket: OwnedWriteHalf) -> Result<()> {
    let goal = *goals.borrow();
    let (output, chunks) = mpsc::channel(4);
    let prepared = tokio::select! {
        prepared = prepare(feeder, terms, goal, &output) => prepared,
        error = keep_waiting(&mut socket) => return Err(error),
    };
    let (server, origin) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            let cause: String = error.to_string().replace(char::is_control, " ").chars().take(240).collect();
            socket.write_all(format!("-ERR {cause}\r\n").as_bytes()).await.map_err(broken)?;
            return Err(error);
        }
    };
    send_copy(server, &mut socket).await?;
    let time = match &origin {
        Origin::Archive(feed) => feed.reached(),
        Origin::Cluster(feed) => feed.reached(),
    };
    let progress = watch::Sender::new(StandbyProgress { time: time.0, state: StandbyState::Behind });
    let following = async {
        match origin {
            Origin::Archive(feed) => follow_archive(*feed, goals, &output, &progress).await,
            Origin::Cluster(feed) => follow_cluster(feed, goals, &progress).await,
        }
    };
    tokio::select! {
        outcome = following => outcome,
        outcome = report(progress.subscribe(), &output) => outcome,
        outcome = write_chunks(chunks, socket) => outcome,
    }
}

/// A replica takes blank lines as signs of life.
async fn keep_waiting(socket: &mut OwnedWriteHalf) -> Error {
    loop {
        sleep(HEARTBEAT).await;
        if let Err(cause) = socket.write_all(b"\n").await {
            return broken(cause);
        }
    }
}

async fn prepare(
    feeder: &Feeder,
    terms: Terms,
    goal: Goal,
    output: &mpsc::Sender<Vec<u8>>,
) -> Result<(ChildServer, Origin)> {
    if terms.shape.slots.is_empty() {
        return Err(Error::Usage("the shard has no slots yet".into()));
    }
    match (&feeder.archive, terms.source) {
        (Some(archive), _) => copy_archive(feeder, archive, terms.shape, goal).await,
        (None, Some(source)) => {
            let (server, feed) = LiveFeed::start(feeder, source, terms.shape, output).await?;
            Ok((server, Origin::Cluster(feed)))
        }
        (None, None) => Err(Error::Usage("the feeder has no archive, and the server no standby-source".into())),
    }
}

async fn copy_archive(feeder: &Feeder, location: &str, shape: Shape, goal: Goal) -> Result<(ChildServer, Origin)> {
    let slots = &shape.slots;
    let archive = Archive::open(location).await?;
    let history = find_history(&archive, feeder.history.as_deref()).await?;
    let start = start::find(&archive, &history, slots, goal.limit()).await?;
    if start.is_migrating {
        return Err(Error::Usage("the source is moving slots key by key; it is copied once that has ended".into()));
    } else if matches!(goal.order, StandbyOrder::Until { .. }) && start.plan.time() > goal.limit() {
        return Err(Error::Usage(format!("the archive begins only at {}", start.plan.time())));
    }
    let mut restorer = Restorer::new(archive.clone(), start.plan.clone(), feeder.server_command);
    restorer.drops_module_data = true;
    let mut server = restorer.spawn_child(None)?;
    server.connect().await?;
    let target: (Endpoint, _) = (server.endpoint().clone(), Some(slots.clone()).filter(|it| *it != SlotSet::all()));
    restorer.fill_nodes(&[target]).await?;
    let feed = Feed::new(archive, feeder.knowledge, shape, &start).await?;
    Ok((server, Origin::Archive(feed.into())))
}

/// The server ends with it, and gives its memory back before the standby loads the copy.
async fn send_copy(mut server: ChildServer, socket: &mut OwnedWriteHalf) -> Result<()> {
    let mut random = [0; 20];
    getrandom::fill(&mut random).map_err(broken)?;
    let id = hex::encode(random);
    socket.write_all(format!("+FULLRESYNC {id} 0\r\n$EOF:{id}\r\n").as_bytes()).await.map_err(broken)?;
    let mut link = server.snapshot().await?;
    let mut transfer = link.transfer().await?;
    while let Some(bytes) = transfer.next().await? {
        socket.write_all(bytes).await.map_err(broken)?;
    }
    drop(server);
    socket.write_all(id.as_bytes()).await.map_err(broken)
}

async fn follow_cluster(
    mut feed: LiveFeed,
    goals: watch::Receiver<Goal>,
    progress: &watch::Sender<StandbyProgress>,
) -> Result<()> {
    loop {
        let goal = *goals.borrow();
        publish(progress, feed.progress(goal)?);
        sleep(POLL / 5).await;
    }
}

async fn follow_archive(
    mut feed: Feed,
    mut goals: watch::Receiver<Goal>,
    output: &mpsc::Sender<Vec<u8>>,
    progress: &watch::Sender<StandbyProgress>,
) -> Result<()> {
    let mut in_step_at: Option<Instant> = None;
    loop {
        let goal = *goals.borrow_and_update();
        let advancing = feed.advance(goal, output);
        let mut found = match until_slow(advancing, progress).await {
            Ok(found) => found,
            Err(error @ (Error::Diverged(_) | Error::Interrupted)) => return Err(error),
            Err(error) => StandbyProgress { time: feed.reached().0, state: StandbyState::Stalled(error.to_string()) },
        };
        let state = found.state.clone();
        if state == StandbyState::Following {
            in_step_at = Some(Instant::now());
        } else if !matches!(state, StandbyState::Reached(_)) && in_step_at.is_some_and(|it| it.elapsed() < GRACE) {
            found.state = StandbyState::Following;
        }
        publish(progress, found);
        match state {
            StandbyState::Behind => {}
            StandbyState::Reached(_) => goals.changed().await.map_err(broken)?,
            _ => _ = timeout(POLL, goals.changed()).await,
        }
    }
}

/// A store that does not answer must not leave the standby looking in step.
async fn until_slow<T>(work: impl Future<Output = T>, progress: &watch::Sender<StandbyProgress>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = timeout(GRACE, &mut work).await {
        return outcome;
    }
    let last = progress.borrow().clone();
    if last.state == StandbyState::Following {
        publish(progress, StandbyProgress { state: StandbyState::Behind, ..last });
    }
    work.await
}

/// Only another state is worth a note before the next heartbeat.
fn publish(progress: &watch::Sender<StandbyProgress>, found: StandbyProgress) {
    progress.send_if_modified(|last| {
        let is_news = last.state != found.state;
        if is_news {
            tracing::info!("as of {}: {}", Time(found.time), found.state);
        }
        *last = found;
        is_news
    });
}

/// Its notes follow the writes that they speak of, as both go through `output`.
async fn report(mut progress: watch::Receiver<StandbyProgress>, output: &mpsc::Sender<Vec<u8>>) -> Result<()> {
    loop {
        let mut notes = Vec::new();
        LogNote::Time(Time::now().0).encode(&mut notes);
        LogNote::Standby(progress.borrow_and_update().to_string().as_bytes()).encode(&mut notes);
        output.send(notes).await.map_err(broken)?;
        _ = timeout(HEARTBEAT, progress.changed()).await;
    }
}

async fn write_chunks(mut chunks: mpsc::Receiver<Vec<u8>>, mut socket: OwnedWriteHalf) -> Result<()> {
    while let Some(chunk) = chunks.recv().await {
        socket.write_all(&chunk).await.map_err(broken)?;
    }
    Ok(())
}
