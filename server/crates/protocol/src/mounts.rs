//! What a node says in `INFO node` of what it has mounted: its volume and its credentials.

use crate::info::Info;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MountReport {
    /// `None` if the file system does not say.
    pub volume: Option<Volume>,
    /// A digest of the credentials in force.
    pub credentials: String,
    /// Why a file of credentials was not taken up.
    pub credentials_error: Option<String>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volume {
    pub size: u64,
    pub free: u64,
}

impl Volume {
    /// From 0 to 1.
    pub fn used_share(self) -> f64 {
        self.size.saturating_sub(self.free) as f64 / self.size.max(1) as f64
    }
}

impl MountReport {
    /// The argument of `INFO` that asks for it.
    pub const SECTION: &str = "node";

    /// Its fields, in order.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
        let mut fields = Vec::new();
        if let Some(volume) = self.volume {
            fields.push(("volume_size", volume.size.to_string()));
            fields.push(("volume_free", volume.free.to_string()));
        }
        fields.push(("credentials", self.credentials.clone()));
        fields.push(("credentials_error", self.credentials_error.clone().unwrap_or_default()));
        fields
    }

    pub fn read(info: &Info) -> Self {
        let sizes = info.get("volume_size").zip(info.get("volume_free"));
        Self {
            volume: sizes.map(|(size, free)| Volume { size, free }),
            credentials: info.string("credentials"),
            credentials_error: info.text("credentials_error").filter(|error| !error.is_empty()).map(Into::into),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::info::lines;

    #[test]
    fn a_report_reads_back() {
        let full = MountReport {
            volume: Some(Volume { size: 1000, free: 250 }),
            credentials: "ab12".into(),
            credentials_error: Some("cannot read".into()),
        };
        let cases = [
            (full, "volume_size:1000\nvolume_free:250\ncredentials:ab12\ncredentials_error:cannot read\n"),
            (MountReport::default(), "credentials:\ncredentials_error:\n"),
        ];
        for (report, text) in cases {
            assert_eq!(lines(report.fields()), text);
            assert_eq!(MountReport::read(&Info::parse(text)), report);
        }
    }
}
