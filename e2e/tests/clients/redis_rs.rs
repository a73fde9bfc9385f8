//! The patterns through redis-rs, in RESP3.

use std::{
    collections::BTreeSet,
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use redis::{
    Client, Connection, ExistenceCheck, FromRedisValue, Script, SetExpiry, SetOptions, ToRedisArgs, TypedCommands, cmd,
    pipe,
    streams::{StreamAutoClaimOptions, StreamReadOptions},
};

use crate::HERE;

const WORKERS: usize = 6;
const ROUNDS: usize = 20;
const TOTAL: usize = WORKERS * ROUNDS;
const LEASE: u64 = 30_000;

struct Server(testkit::Server);

impl Server {
    fn start() -> Self {
        Self(testkit::Server::russet(""))
    }

    fn connect(&self) -> Connection {
        let client = Client::open(format!("redis://127.0.0.1:{}/?protocol=resp3", self.0.port)).unwrap();
        let connection = client.get_connection().unwrap();
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        connection
    }

    fn together<T: Send>(&self, work: impl Fn(&mut Connection, usize) -> Vec<T> + Sync) -> Vec<T> {
        let work = &work;
        scope(|scope| {
            let workers: Vec<_> =
                (0..WORKERS).map(|worker| scope.spawn(move || work(&mut self.connect(), worker))).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
        })
    }

    /// Returns how many of the calls gave true.
    fn each_round(&self, work: impl Fn(&mut Connection, usize, usize) -> bool + Sync) -> usize {
        self.together(|db, worker| (0..ROUNDS).filter(|round| work(db, worker, *round)).collect()).len()
    }
}

fn script<T: FromRedisValue>(db: &mut Connection, name: &str, keys: &[&str], args: impl ToRedisArgs) -> T {
    let code = std::fs::read_to_string(format!("{HERE}/scripts/{name}.lua")).unwrap();
    Script::new(&code).key(keys).arg(args).invoke(db).unwrap()
}

fn acquire(db: &mut Connection, token: usize) -> bool {
    let options = SetOptions::default().conditional_set(ExistenceCheck::NX).with_expiration(SetExpiry::PX(LEASE));
    db.set_options("lock", token, options).unwrap().is_some()
}

fn increment_unsafely(db: &mut Connection) {
    let count = db.get_int("counter").unwrap().unwrap_or(0);
    db.set("counter", count + 1).unwrap();
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[test]
fn a_lock_has_one_holder_and_outlives_a_crashed_one() {
    let server = Server::start();
    server.connect().pset_ex("lock", "crashed", 50).unwrap();
    let released = server.each_round(|db, token, _| {
        while !acquire(db, token) {
            sleep(Duration::from_millis(2));
        }
        assert!(!script::<bool>(db, "release", &["lock"], "stranger"));
        assert!(
            script::<bool>(db, "renew", &["lock"], (token, 3 * LEASE))
                && db.pttl("lock").unwrap().raw() > LEASE as isize
        );
        increment_unsafely(db);
        script(db, "release", &["lock"], token)
    });
    assert_eq!((released, server.connect().get_int("counter").unwrap()), (TOTAL, Some(TOTAL as isize)));
}

#[test]
fn redlock_has_one_holder() {
    let servers = [(); 3].map(|()| Server::start());
    servers[0].each_round(|db, token, _| {
        let mut voters = servers.each_ref().map(Server::connect);
        loop {
            let held = voters.iter_mut().map(|voter| usize::from(acquire(voter, token))).sum::<usize>() >= 2;
            if held {
                increment_unsafely(db);
            }
            voters.iter_mut().for_each(|voter| script(voter, "release", &["lock"], token));
            if held {
                return true;
            }
            sleep(Duration::from_millis(1 + 3 * token as u64));
        }
    });
    assert_eq!(servers[0].connect().get_int("counter").unwrap(), Some(TOTAL as isize));
}

#[test]
fn a_flash_sale_never_oversells() {
    let server = Server::start();
    let mut db = server.connect();
    db.set("stock", 50).unwrap();
    let sold = server.each_round(|db, worker, _| {
        if worker % 2 == 1 {
            return script(db, "buy", &["stock", "orders"], worker);
        }
        let bought = redis::transaction(db, &["stock"], |db, pipe| match db.get_int("stock")? {
            Some(1..) => Ok(pipe.decr("stock", 1).rpush("orders", worker).query::<Option<()>>(db)?.map(|()| true)),
            _ => Ok(Some(false)),
        });
        bought.unwrap()
    });
    assert_eq!((sold, db.llen("orders").unwrap(), db.get_int("stock").unwrap()), (50, 50, Some(0)));
}

#[test]
fn limiters_allow_their_rate_and_no_more() {
    let server = Server::start();
    let mut count = pipe();
    count.atomic().incr("window", 1).cmd("EXPIRE").arg(("window", 600, "NX")).ignore();
    assert_eq!(server.each_round(|db, _, _| count.query::<(usize,)>(db).unwrap().0 <= 25), 25);
    assert!(server.connect().ttl("window").unwrap().raw() > 0);

    let (began, take) = (Instant::now(), |db: &mut Connection| script(db, "take_token", &["bucket"], (20, 5)));
    let allowed = server.each_round(|db, _, _| take(db)) as f64;
    assert!((20.0..=21.0 + 5.0 * began.elapsed().as_secs_f64()).contains(&allowed), "{allowed}");
    sleep(Duration::from_millis(250));
    assert!(take(&mut server.connect()));
}

#[test]
fn a_leaderboard_counts_every_point() {
    let server = Server::start();
    server.each_round(|db, _, round| db.zincr("board", format!("player{round}"), round as f64 + 0.5).is_ok());
    let top = [19, 18, 17].map(|round| (format!("player{round}"), WORKERS as f64 * (f64::from(round) + 0.5)));
    let range =
        cmd("ZRANGE").arg(("board", 0, 2, "REV", "WITHSCORES")).query::<Vec<(String, f64)>>(&mut server.connect());
    assert_eq!(range.unwrap(), top);
    assert_eq!(server.connect().zrevrank("board", "player0").unwrap(), Some(ROUNDS - 1));
}

#[test]
fn a_blocking_queue_gives_each_job_once_and_in_order() {
    let mut taken = Server::start().together(|db, worker| {
        if worker == 0 {
            (0..TOTAL)
                .map(|job| job.to_string())
                .chain(vec!["stop".into(); WORKERS])
                .for_each(|job| _ = db.rpush("queue", job));
            return Vec::new();
        }
        let jobs: Vec<usize> = std::iter::from_fn(|| db.blpop("queue", 0.0).unwrap()?[1].parse().ok()).collect();
        assert!(jobs.is_sorted());
        jobs
    });
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..TOTAL));
}

#[test]
fn a_delay_queue_gives_each_job_once_and_never_early() {
    let (server, due) = (Server::start(), Vec::from_iter((now()..).step_by(3).take(TOTAL)));
    server.connect().zadd_multiple("delayed", &Vec::from_iter(due.iter().map(|time| (time, time)))).unwrap();
    let mut taken = server.together(|db, _| {
        let mut jobs = Vec::new();
        while db.zcard("delayed").unwrap() > 0 {
            let job: Option<i64> = script(db, "pop_due", &["delayed"], None::<u8>);
            assert!(job <= Some(now()));
            jobs.extend(job);
        }
        jobs
    });
    taken.sort_unstable();
    assert_eq!(taken, due);
}

#[test]
fn a_stream_group_finishes_the_jobs_of_a_crashed_consumer() {
    let server = Server::start();
    let read = |db: &mut Connection, name: &str, count| {
        let options = StreamReadOptions::default().group("group", name).count(count).block(20);
        db.xread_options(&["jobs"], &[">"], &options).unwrap().and_then(|mut reply| Some(reply.keys.pop()?.ids))
    };
    let pending = || server.connect().xpending("jobs", "group").unwrap().count();
    server.connect().xgroup_create_mkstream("jobs", "group", "$").unwrap();
    server.each_round(|db, worker, round| db.xadd("jobs", "*", &[("job", worker * ROUNDS + round)]).is_ok());
    read(&mut server.connect(), "crashed", 10);
    assert_eq!(pending(), 10);
    let acknowledged = server.together(|db, worker| {
        let (name, mut firsts) = (format!("w{worker}"), Vec::new());
        while db.scard("done").unwrap() < TOTAL {
            let entries = read(db, &name, 3).unwrap_or_else(|| {
                db.xautoclaim_options("jobs", "group", &name, 200, "-", StreamAutoClaimOptions::default())
                    .unwrap()
                    .claimed
            });
            for entry in entries {
                db.sadd("done", entry.get::<usize>("job").unwrap()).unwrap();
                firsts.push(db.xack("jobs", "group", &[entry.id]).unwrap());
            }
        }
        firsts
    });
    assert_eq!((acknowledged.into_iter().sum::<usize>(), pending()), (TOTAL, 0));
}

#[test]
fn a_bloom_guard_admits_each_id_at_most_once() {
    let server = Server::start();
    cmd("BF.RESERVE").arg(("seen", 0.01, 200)).exec(&mut server.connect()).unwrap();
    let admitted =
        server.together(|db, _| (0..300).filter(|id| cmd("BF.ADD").arg(("seen", id)).query(db).unwrap()).collect());
    assert!(BTreeSet::from_iter(&admitted).len() == admitted.len() && admitted.len() >= 290);
    let found = |ids: std::ops::Range<u32>| {
        let answers: Vec<bool> =
            cmd("BF.MEXISTS").arg("seen").arg(Vec::from_iter(ids)).query(&mut server.connect()).unwrap();
        answers.into_iter().filter(|found| *found).count()
    };
    assert!(found(0..300) == 300 && found(300..2300) < 40);
}
