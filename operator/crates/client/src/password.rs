//! A password that is kept in a file.

use std::{io, path::Path};

/// Without the mark and the line break that an editor adds.
pub async fn read_password(file: &Path) -> io::Result<String> {
    let text = tokio::fs::read_to_string(file).await?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).into())
}
