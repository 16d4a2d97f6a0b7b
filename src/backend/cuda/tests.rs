//! Paths that only other GPUs take by themselves.

use std::io::Write;
use std::time::Duration;

use super::*;
use crate::backend::Span;

#[test]
fn a_parked_download_brings_what_was_there_when_it_was_queued() {
    let Ok((api, card)) = Api::get().and_then(|api| Ok((api, Card::new(api, 0)?))) else {
        let _ = writeln!(std::io::stderr(), "SKIPPED a test of CUDA: there is no GPU");
        return;
    };
    let Opened { driver, mut stream } = start(api, &card, true).unwrap();
    for bytes in [LEAST_PARKED_BYTES, (3 << 20) + 1] {
        let data = Vec::from_iter((0..bytes).map(|at| (at % 251) as u8));
        let span = Span {
            memory: driver.allocate(bytes as u64).unwrap(),
            offset: 0,
            bytes: bytes as u64,
        };
        let [from, to] =
            [Transfer::Upload, Transfer::Download].map(|it| driver.staging(it, bytes).unwrap());
        assert!(crate::backend::command::own::<Parked>(&*to).is_ok());
        let commands = [
            Command::Upload {
                from: Arc::clone(&from),
                to: span.clone(),
            },
            Command::Download {
                from: span.clone(),
                to: Arc::clone(&to),
            },
            Command::Zero(span),
        ];
        let mut found = vec![0; bytes];
        // SAFETY: every buffer has the same length, and the download is waited for.
        unsafe {
            from.write(&data).unwrap();
            stream.submit(&commands, None, 0).unwrap();
            assert_eq!(to.wait(Duration::from_secs(60)), Ok(true));
            to.read(&mut found).unwrap();
        }
        assert!(found == data);
    }
}
