//! SeaweedFS, with one bucket and one key.

use std::{fs, process::Command};

use anyhow::Result;

use crate::{
    PASSWORD, Service, USER, free_port,
    services::{LOGIN, folder_in, listens},
};

impl Service {
    pub fn s3() -> Result<Self> {
        let (folder, port, filer) = (folder_in(&std::env::temp_dir())?, free_port(), free_port());
        let identity = format!(
            r#"{{"name": "{USER}", "credentials": [{{"accessKey": "{USER}", "secretKey": "{PASSWORD}"}}], "actions": ["Admin", "Read", "Write", "List"]}}"#
        );
        fs::write(folder.path().join("s3.json"), format!(r#"{{"identities": [{identity}]}}"#))?;
        let mut server = Command::new("weed");
        server.args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
        ]);
        server.args([
            "-filer.localSocket=filer.sock",
            "-s3.localSocket=s3.sock",
            "-master.peers=none",
        ]);
        server.args(["-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"]);
        for (part, port) in
            [("master", free_port()), ("volume", free_port()), ("filer", filer), ("s3", port)]
        {
            server.args([
                format!("-{part}.port={port}"),
                format!("-{part}.port.grpc={}", free_port()),
            ]);
        }
        // A file makes the bucket's folder, and is stored only once there is a volume.
        let is_ready = move || {
            let put = ureq::put(format!("http://127.0.0.1:{filer}/buckets/firmware/ready"));
            listens(port) && put.config().proxy(None).build().send("ready").is_ok()
        };
        Self::new(
            server,
            folder,
            port,
            format!("http://{LOGIN}@127.0.0.1:{port}/firmware/images"),
            is_ready,
        )
    }
}
