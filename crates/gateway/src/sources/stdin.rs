//! A report on each line of standard input, and an answer to each on standard output.

use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use muster_model::{DeviceAddress, limits};
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::{Context, OnFault, refusal};
use crate::{
    queue::{Appended, Stop},
    reading::Reading,
};

/// Lines that are already waiting share a commit, up to this size.
const GROUP_BYTES: usize = 256 * 1024;

pub async fn read(context: Context, device: Option<DeviceAddress>) -> Result<()> {
    let codec =
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), limits::MESSAGE_BYTES);
    let (mut lines, mut out) =
        (FramedRead::with_capacity(tokio::io::stdin(), codec, GROUP_BYTES), tokio::io::stdout());
    // After an error the stream gives one `None`, and then goes on.
    let mut has_failed = false;
    loop {
        let mut next = match lines.next().await {
            None if !std::mem::take(&mut has_failed) => break,
            line => line,
        };
        let (mut parsed, mut bytes) = (Vec::new(), 0);
        while let Some(line) = next.take() {
            match line {
                Ok(line) if line.trim_ascii().is_empty() => {}
                Ok(line) => {
                    bytes += line.len();
                    parsed.push(Reading::parse_all(
                        line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line),
                        device.as_ref(),
                        context.clock.now(),
                    ));
                }
                Err(AnyDelimiterCodecError::Io(cause)) => return Err(cause.into()),
                Err(_) => {
                    has_failed = true;
                    parsed
                        .push(Err(format!("a line holds at most {} bytes", limits::MESSAGE_BYTES)));
                }
            }
            if bytes < GROUP_BYTES && !has_failed {
                next = lines.next().now_or_never().flatten();
            }
        }
        let answers = store(&context, parsed).await?;
        // Whoever feeds it need not read the answers, and may have closed their end.
        let _ = async { out.write_all(answers.as_bytes()).await.and(out.flush().await) }.await;
    }
    tracing::info!("standard input has ended");
    Ok(())
}

async fn store(context: &Context, lines: Vec<Result<Vec<Reading>, String>>) -> Result<String> {
    let counts: Vec<_> =
        lines.iter().map(|line| line.as_ref().map(Vec::len).map_err(String::clone)).collect();
    let mut stamps = context
        .store(lines.into_iter().flatten().flatten().collect(), OnFault::Wait)
        .await?
        .stamps
        .into_iter();
    let answer = |count: Result<usize, String>| match count {
        Ok(count) => {
            let stamps: Vec<_> = stamps.by_ref().take(count).collect();
            Appended { stop: (stamps.len() < count).then_some(Stop::Full), stamps }.answer()
        }
        Err(cause) => {
            tracing::warn!(cause, "a line of standard input was refused");
            refusal(&cause)
        }
    };
    Ok(counts.into_iter().map(answer).map(|answer| format!("{answer}\n")).collect())
}
