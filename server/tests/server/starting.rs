//! What a start does with files that it cannot take whole, or that disagree.

use crate::RUSSET;
use russet_resp::encode_command;
use std::{fs, process::Command, thread::sleep, time::Duration};
use testkit::{Server, has};

/// Runs `program` on this server's files, writes, and kills it.
fn run_on(server: &mut Server, program: &'static str, options: &str, script: &str) {
    server.program = program;
    // Under `everysec`, stock Redis answers a write that a busy disk has kept out of its AOF.
    server.options = format!("{options} --appendfsync always");
    server.start();
    server.client().check(script);
    server.kill();
    // Stock Redis dates a snapshot in whole seconds.
    sleep(Duration::from_millis(if program == RUSSET { 20 } else { 1100 }));
}

fn start_russet(server: &mut Server, options: &str) -> Result<String, String> {
    (server.program, server.options) = (RUSSET, options.into());
    let value = server.try_start().map(|()| server.run("GET k"));
    server.kill();
    value
}

fn writers() -> impl Iterator<Item = &'static str> {
    [RUSSET].into_iter().chain(["redis-server"].into_iter().filter(|peer| has(peer)))
}

#[test]
fn an_old_aof_beside_a_newer_rdb_file_stops_the_start() {
    for writer in writers() {
        let mut server = Server::new(writer, "");
        run_on(&mut server, writer, "--appendonly yes", "SET k old\nSAVE");
        run_on(&mut server, writer, "", "SET k new\nSAVE");
        let fault = start_russet(&mut server, "--appendonly yes").unwrap_err();
        assert!(fault.contains("dump.rdb is newer than appendonlydir"), "{fault}");
        assert_eq!(start_russet(&mut server, ""), Ok("new".into()));
        fs::rename(server.path("appendonlydir"), server.path("away")).unwrap();
        for _ in 0..2 {
            assert_eq!(start_russet(&mut server, "--appendonly yes"), Ok("new".into()));
        }
    }
}

#[test]
fn an_old_rdb_file_beside_a_newer_aof_stops_the_start() {
    for writer in writers() {
        let mut server = Server::new(writer, "");
        run_on(&mut server, writer, "--appendonly yes", "SET k old\nSAVE\nDEBUG SLEEP 0.02\nSET k new");
        let fault = start_russet(&mut server, "").unwrap_err();
        assert!(fault.contains("appendonlydir is newer than dump.rdb"), "{fault}");
        for _ in 0..2 {
            assert_eq!(start_russet(&mut server, "--appendonly yes"), Ok("new".into()));
        }
    }
}

#[test]
fn the_two_files_of_one_server_start_with_either_setting() {
    let writes = "SET k v\nSET brief 1 PX 500\nHSET h a 1 b 2\nHPEXPIRE h 500 FIELDS 1 a\nINCRBYFLOAT n 0.1
        XADD s * a b\nXGROUP CREATE s g 0\nXREADGROUP GROUP g c STREAMS s >\nXREADGROUP GROUP g c STREAMS s 0
        PFADD p a\nPFCOUNT p\nZADD z 1.5 m\nSADD set 1 x\nRPUSH l a";
    for writer in writers() {
        let mut server = Server::new(writer, "");
        run_on(&mut server, writer, "--appendonly yes", writes);
        run_on(&mut server, writer, "--appendonly yes", "DEBUG SET-ACTIVE-EXPIRE 0\nDEBUG SLEEP 1.1\nSAVE");
        for options in ["--appendonly yes", "", "--appendonly yes", ""] {
            assert_eq!(start_russet(&mut server, options), Ok("v".into()), "{writer} {options}");
        }
    }
}

#[test]
fn a_write_of_the_aof_that_fails_stops_the_start_by_name() {
    let mut server = Server::new(RUSSET, "");
    let mut log = Vec::new();
    [&["SET", "k", "v"][..], &["BITOP", "NAND", "d", "k", "k"]].iter().for_each(|it| encode_command(&mut log, it));
    fs::write(server.path("appendonly.aof"), log).unwrap();
    let fault = start_russet(&mut server, "--appendonly yes").unwrap_err();
    assert!(fault.contains("'BITOP' with NAND") && fault.contains("propagation-error-behavior"), "{fault}");
    let check = Command::new(RUSSET).arg("check").arg(server.path("appendonly.aof")).output().unwrap();
    assert!(!check.status.success() && String::from_utf8_lossy(&check.stdout).contains("'BITOP' with NAND"));
    assert_eq!(start_russet(&mut server, "--appendonly yes --propagation-error-behavior ignore"), Ok("v".into()));
    assert!(server.log().contains("Loaded 1 key in"));
}

#[test]
fn a_modules_own_data_is_dropped_only_when_asked() {
    let mut server = Server::new(RUSSET, "");
    let module = b"\xf7\x81\x7e\xdf\xe2\x9d\xd7\xb1\xd0\x00\x02\x02\x05\x05index\x00";
    fs::write(server.path("dump.rdb"), [&b"REDIS0009"[..], module, b"\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0"].concat())
        .unwrap();
    let fault = start_russet(&mut server, "").unwrap_err();
    assert!(fault.contains("module type ft_index0") && fault.contains("drop-module-data"), "{fault}");
    assert_eq!(start_russet(&mut server, "--drop-module-data yes"), Ok("v".into()));
}

#[test]
fn an_aof_with_timestamps_can_be_cut_at_a_time_by_the_stock_tool() {
    if !has("redis-check-aof") {
        return;
    }
    let mut server = Server::russet("--appendonly yes --aof-timestamp-enabled yes");
    let mut client = server.client();
    client.check("SET k early");
    let time = client.run("TIME");
    client.check("DEBUG SLEEP 1.1\nSET k late");
    server.kill();
    let (second, manifest) =
        (time[1..].split(' ').next().unwrap(), server.path("appendonlydir/appendonly.aof.manifest"));
    let cut = Command::new("redis-check-aof").args(["--truncate-to-timestamp", second]).arg(manifest).output().unwrap();
    assert!(cut.status.success(), "{cut:?}");
    assert_eq!(start_russet(&mut server, "--appendonly yes"), Ok("early".into()));
}
