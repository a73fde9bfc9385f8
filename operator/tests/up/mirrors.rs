use std::{
    fs,
    process::{Command, Stdio},
};

use russet_archive::Time;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{MINIO, Process, S3_KEY, S3_SECRET, Signal, eventually, free_port, minio};

use crate::{RUSSET, STANDALONE, rig::Up};

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", S3_KEY), ("AWS_SECRET_ACCESS_KEY", S3_SECRET)];

struct Store {
    destination: String,
    endpoint: String,
    process: Process,
    _folder: TempDir,
}

impl Store {
    fn start(bucket: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        fs::create_dir_all(folder.path().join("data").join(bucket)).unwrap();
        let process = Process::start(minio(port).current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()));
        Self {
            destination: format!("s3://{bucket}/shop"),
            endpoint: format!("http://127.0.0.1:{port}"),
            process,
            _folder: folder,
        }
    }

    fn spec(&self) -> Value {
        json!({"destination": self.destination, "s3": {"endpoint": self.endpoint}})
    }

    /// How many keys a trial restore finds, once the archive reaches the present.
    fn keys_now(&self) -> Value {
        let mut verify = Command::new(RUSSET);
        verify.args(["backup", "verify", &self.destination, "-o", "json", "--time", &Time::now().to_string()]);
        verify.envs(KEYS).envs([("AWS_ENDPOINT_URL", &*self.endpoint), ("AWS_EC2_METADATA_DISABLED", "true")]);
        let mut result = Value::Null;
        eventually("it is restored", || {
            result = serde_json::from_slice(&verify.output().unwrap().stdout).unwrap_or_default();
            !result.is_null()
        });
        result["keys"].take()
    }
}

#[test]
fn each_mirror_is_whole_and_one_that_hangs_holds_up_no_other() {
    require!(MINIO);
    let (near, far) = (Store::start("near"), Store::start("far"));
    let mut backup = near.spec();
    backup["mirrors"] = json!([far.spec()]);
    let mut up = Up::new(STANDALONE, json!({"backup": backup}));
    up.s3_keys = Some(KEYS);
    up.start();
    let status =
        || serde_json::from_str::<Value>(&up.read(".russet/deployments/shop/state.json")).unwrap()["status"].take();
    eventually("both are known", || {
        let status = status();
        status["archive"]["storedBytes"].is_number() && status["mirrors"][0]["archive"]["storedBytes"].is_number()
    });
    up.await_log("Mirrored=true");

    let mut written = 0;
    for (hanging, other) in [(&far, &near), (&near, &far)] {
        let logged = up.read("log").len();
        hanging.process.signal(Signal::STOP);
        up.write(written..written + 100);
        written += 100;
        assert_eq!(other.keys_now(), written);
        let [failing, sound] =
            if other.destination == near.destination { ["Mirrored", "Archiving"] } else { ["Archiving", "Mirrored"] };
        eventually("it is reported", || up.read("log")[logged..].contains(&format!("{failing}=false")));
        assert!(!up.read("log")[logged..].contains(&format!("{sound}=false")));
        assert_eq!(status()["mirrors"][0]["problem"].is_string(), failing == "Mirrored");

        hanging.process.signal(Signal::CONT);
        assert_eq!(hanging.keys_now(), written);
        eventually("it is well again", || up.read("log")[logged..].contains(&format!("{failing}=true")));
    }
}
