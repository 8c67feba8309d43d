//! A MySQL of its own for an official Nacos.

use std::{
    fs::{self, File},
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::Site;
use crate::{
    PATIENCE,
    process::{Process, path_from},
    wait_until,
};

pub fn executable() -> Option<PathBuf> {
    path_from("RULECAST_TEST_MYSQLD")
}

/// Nacos has no use for this port.
fn port(site: &Site) -> u16 {
    site.ports[0].election
}

/// Returns when it serves. Its first start makes the tables that `installation` describes.
pub fn start(executable: &Path, site: &Site, installation: &Path) -> Result<Process> {
    let (data, log) = (site.data().join("mysql"), site.file("mysql.log"));
    let mysqld = || -> Result<Command> {
        let mut mysqld = Command::new(executable);
        // `--user` matters only to a mysqld that root runs.
        mysqld.args(["--no-defaults", "--user=root", "--skip-log-bin", "--performance-schema=OFF"]);
        mysqld.arg(format!("--datadir={}", data.display()));
        mysqld.stderr(File::options().create(true).append(true).open(&log)?);
        Ok(mysqld)
    };
    let complaint = || format!("mysqld says: {}", fs::read_to_string(&log).unwrap_or_default());
    if !data.exists() {
        let tables = fs::read_to_string(installation.join("conf/mysql-schema.sql"))?;
        let script = site.file("mysql.sql");
        let user = "CREATE USER nacos IDENTIFIED BY 'nacos';\nGRANT ALL ON nacos.* TO nacos;";
        fs::write(&script, format!("CREATE DATABASE nacos;\n{user}\nUSE nacos;\n{tables}"))?;
        let made = mysqld()?.args(["--initialize-insecure", "--init-file", &script]).status()?;
        ensure!(made.success(), complaint());
    }
    let mut server = mysqld()?;
    server.args(["--bind-address=127.0.0.1", "--mysqlx=OFF", "--socket", &site.file("mysql.sock")]);
    let server = Process::spawn(server.arg(format!("--port={}", port(site))));
    wait_until(PATIENCE, || TcpStream::connect(("127.0.0.1", port(site))).is_ok())
        .with_context(complaint)?;
    Ok(server)
}

pub fn nacos_options(site: &Site) -> [String; 6] {
    let options = "characterEncoding=utf8&useSSL=false&allowPublicKeyRetrieval=true";
    [
        ("spring.sql.init.platform", "mysql"),
        ("spring.datasource.platform", "mysql"),
        ("db.num", "1"),
        ("db.url.0", &format!("jdbc:mysql://127.0.0.1:{}/nacos?{options}", port(site))),
        ("db.user.0", "nacos"),
        ("db.password.0", "nacos"),
    ]
    .map(|(name, value)| format!("-D{name}={value}"))
}
