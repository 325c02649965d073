//! The objects below one prefix of an object store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use remote_llm_protocol::{Failure, FailureKind, random_hex};
use url::Url;

/// This machine, and the services that give it its role. Through a proxy, they would be the proxy's.
const NEVER_PROXIED: &str =
    "localhost,127.0.0.0/8,::1,169.254.0.0/16,fd00:ec2::/32,metadata.google.internal";

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    directory: Option<PathBuf>,
}

impl Bucket {
    /// The cloud's usual variables apply, and the URL's query overrides them. Nothing is sent yet.
    pub fn open(url: &str, proxy: Option<&str>) -> Result<Self, Failure> {
        let forms = "write it as s3://BUCKET/PREFIX, gs://BUCKET, az://CONTAINER or file:///PATH";
        let unknown = || Failure::invalid("it is not the URL of an object store").hint(forms);
        let mut url = Url::parse(url).map_err(|_| unknown())?;
        let given: Vec<_> = url.query_pairs().into_owned().collect();
        url.set_query(None);
        // Callers try again by themselves, and tell their users meanwhile.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        macro_rules! cloud {
            ($builder:ty, $endpoint:literal) => {{
                let mut builder = <$builder>::from_env().with_url(url.as_str()).with_retry(retry);
                let set = |builder: $builder, (name, value): &(String, String)| {
                    let name = name.to_ascii_lowercase().parse().map_err(refused)?;
                    Ok::<_, Failure>(builder.with_config(name, value))
                };
                builder = given.iter().try_fold(builder, set)?;
                let endpoint = builder.get_config_value(&$endpoint.parse().map_err(refused)?);
                let usual = usual_options(endpoint.as_deref(), proxy);
                builder = usual.iter().chain(&given).try_fold(builder, set)?;
                Arc::new(builder.build().map_err(refused)?)
            }};
        }
        let store: Arc<dyn ObjectStore> = match url.scheme() {
            "file" => return Self::in_directory(&url.to_file_path().map_err(|()| unknown())?),
            "s3" => cloud!(AmazonS3Builder, "endpoint"),
            "gs" => cloud!(GoogleCloudStorageBuilder, "base_url"),
            "az" => cloud!(MicrosoftAzureBuilder, "endpoint"),
            _ => return Err(unknown()),
        };
        let prefix = Path::from_url_path(url.path()).map_err(|error| refused(error.into()))?;
        Ok(Self { store, prefix, directory: None })
    }

    /// Makes the directory, for its owner alone, if it is missing.
    pub fn in_directory(directory: &std::path::Path) -> Result<Self, Failure> {
        use std::os::unix::fs::DirBuilderExt;
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
        made.map_err(|error| {
            Failure::because(format_args!("cannot make {}", directory.display()), &error)
        })?;
        let store = LocalFileSystem::new_with_prefix(directory).map_err(refused)?;
        let store = Arc::new(store.with_fsync(true).with_automatic_cleanup(true));
        Ok(Self { store, prefix: Path::default(), directory: Some(directory.to_owned()) })
    }

    /// Where the store is, if it is on this machine's disks.
    pub fn directory(&self) -> Option<PathBuf> {
        self.directory.clone()
    }

    pub fn child(&self, name: &str) -> Self {
        Self { prefix: self.path(name), ..self.clone() }
    }

    /// The names that have objects below them.
    pub async fn children(&self) -> Result<Vec<String>, Failure> {
        let listed = self.store.list_with_delimiter(Some(&self.prefix)).await.map_err(failed)?;
        Ok(listed.common_prefixes.iter().flat_map(Path::filename).map(str::to_owned).collect())
    }

    /// Deletes every object.
    pub async fn clear(&self) -> Result<(), Failure> {
        self.delete(&self.names().await?).await
    }

    /// Tries each request that a mirror makes.
    pub async fn check(&self) -> Result<(), Failure> {
        let trial = self.child(&format!("trials/{}", random_hex::<8>()));
        trial.create("object", "first".into()).await?;
        let has_replaced = trial.create("object", "second".into()).await?;
        trial.clear().await?;
        if has_replaced {
            return Err(Failure::other("the object store does not support conditional writes")
                .hint("upgrade it, or use one that refuses a write with If-None-Match"));
        }
        Ok(())
    }

    /// Of all objects, with `/` between the parts.
    pub(crate) async fn names(&self) -> Result<Vec<String>, Failure> {
        let objects: Vec<_> =
            self.store.list(Some(&self.prefix)).try_collect().await.map_err(failed)?;
        let name = |path: &Path| Some(Path::from_iter(path.prefix_match(&self.prefix)?).into());
        Ok(objects.iter().filter_map(|object| name(&object.location)).collect())
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Bytes, Failure> {
        self.store.get(&self.path(name)).await.map_err(failed)?.bytes().await.map_err(failed)
    }

    /// False if the name is taken by other bytes. So it can be repeated after a lost answer.
    pub(crate) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, Failure> {
        let (path, only_if_new) = (self.path(name), PutMode::Create.into());
        match self.store.put_opts(&path, bytes.clone().into(), only_if_new).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(self.get(name).await? == bytes),
            Err(error) => Err(failed(error)),
        }
    }

    pub(crate) async fn delete(&self, names: &[String]) -> Result<(), Failure> {
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        let mut results = self.store.delete_stream(stream::iter(paths).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(())
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }
}

/// An endpoint without TLS is on the operator's own network, so no proxy comes between.
fn usual_options(endpoint: Option<&str>, proxy: Option<&str>) -> Vec<(String, String)> {
    let options = match proxy {
        _ if endpoint.is_some_and(|it| it.starts_with("http://")) => vec![("allow_http", "true")],
        Some(proxy) => vec![("proxy_url", proxy), ("proxy_excludes", NEVER_PROXIED)],
        None => Vec::new(),
    };
    options.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn refused(error: Error) -> Failure {
    Failure::invalid(error.to_string())
}

fn failed(error: Error) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the object store failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_refused_without_its_secret() {
        for url in ["bucket", "https://host/x", "s3://b?secret_access_key=hush&colour=red"] {
            let failure = Bucket::open(url, None).err().expect(url);
            assert!(!failure.to_string().contains("hush"), "{failure}");
        }
    }

    #[test]
    fn only_an_endpoint_without_tls_passes_the_proxy_by() {
        let is_proxied = |endpoint| {
            usual_options(endpoint, Some("http://proxy")).iter().any(|it| it.0 == "proxy_url")
        };
        let endpoints = [None, Some("https://s3.example.com"), Some("http://objects:8333")];
        assert_eq!(endpoints.map(is_proxied), [true, true, false]);
    }
}
