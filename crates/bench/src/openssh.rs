//! An OpenSSH server of our own on loopback, with keys that last as long as it does.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::neighbour::Neighbour;
use crate::sync::shell;

pub struct OpenSsh {
    server: Neighbour,
    keys: TempDir,
}

impl OpenSsh {
    pub fn start() -> Result<Self> {
        let keys = tempfile::tempdir()?;
        shell(keys.path(), "for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done")?;
        // Only a server that runs as root needs this, and only that can make it.
        std::fs::create_dir_all("/run/sshd").ok();
        let server = Neighbour::start(|address| {
            let mut command = Command::new("/usr/sbin/sshd");
            command.args(["-D", "-f", "/dev/null", "-h"]).arg(keys.path().join("host"));
            command.args([
                format!("-oListenAddress={address}"),
                format!("-oAuthorizedKeysFile={}", keys.path().join("user.pub").display()),
            ]);
            command.args([
                "-oAuthenticationMethods=publickey",
                "-oStrictModes=no",
                "-oPidFile=none",
            ]);
            Ok(command)
        })?;
        Ok(Self { server, keys })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The client, with its fastest cipher, on its way to the server `through` this address.
    pub fn client(&self, through: SocketAddr, options: &[&str]) -> Command {
        let mut command = Command::new("ssh");
        command.env_clear().args(["-q", "-F", "/dev/null", "-c", "aes128-gcm@openssh.com", "-i"]);
        command.arg(self.keys.path().join("user")).args(["-p", &through.port().to_string()]);
        command.args(["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]);
        command.args(["-oIdentitiesOnly=yes", "-oBatchMode=yes"]);
        command.args(options).arg(through.ip().to_string());
        command
    }
}
