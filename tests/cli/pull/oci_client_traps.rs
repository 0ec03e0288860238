//! What oci-client does that keeps some requests away from it. When one of these tests fails, it
//! has been mended, and `src/source/registry` can give it more of the work.

use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::OciDescriptor;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::image::digest;
use super::server::{Reply, Server};

async fn client_for(server: &Server, login: RegistryAuth) -> (Client, Reference) {
    #[expect(deprecated, reason = "ring is the program's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = ClientConfig {
        protocol: ClientProtocol::Http,
        // Naming a proxy that serves no host turns off the developer's own.
        http_proxy: Some(format!("http://{}", server.host)),
        no_proxy: Some("127.0.0.1".into()),
        ..ClientConfig::default()
    };
    let client = Client::try_from(config).unwrap();
    client.store_auth_if_needed(&server.host, &login).await;
    (client, Reference::with_tag(server.host.clone(), "demo".into(), "v1".into()))
}

fn naming_a_token_service(service: &Server) -> Server {
    let challenge = format!(r#"Bearer realm="http://{}/token""#, service.host);
    Server::start(move |_| Reply::new(401, "").header("www-authenticate", &challenge))
}

#[tokio::test]
async fn it_repeats_a_token_on_the_second_hop_of_a_redirect() {
    let storage = Server::start(|request| match request.path.as_str() {
        "/first" => Reply::redirect("/second"),
        _ => Reply::new(200, ""),
    });
    let target = format!("http://{}/first", storage.host);
    let server = Server::start(move |_| Reply::redirect(&target));
    let (client, image) = client_for(&server, RegistryAuth::Bearer("t0ken".into())).await;
    client.pull_blob_stream(&image, digest(b"").as_str()).await.unwrap();
    assert_eq!(storage.asked("/second")[0].authorization(), Some("Bearer t0ken"));
}

#[tokio::test]
async fn it_sends_a_password_over_http_to_any_token_service() {
    let service = Server::start(|_| Reply::new(200, r#"{"token": "t0ken"}"#));
    let login = RegistryAuth::Basic("user".into(), "hunter2".into());
    let (client, image) = client_for(&naming_a_token_service(&service), login.clone()).await;
    client.auth(&image, &login, RegistryOperation::Pull).await.unwrap();
    assert!(service.requests()[0].authorization().is_some());
}

#[tokio::test]
#[should_panic(expected = "InvalidHeaderValue")]
async fn it_panics_at_a_token_with_a_line_break() {
    let service = Server::start(|_| Reply::new(200, r#"{"token": "a\nb"}"#));
    let (client, image) =
        client_for(&naming_a_token_service(&service), RegistryAuth::Anonymous).await;
    let _ = client.pull_manifest(&image, &RegistryAuth::Anonymous).await;
}

#[tokio::test]
async fn it_keeps_all_of_an_errors_body() {
    let server = Server::start(|_| Reply::new(500, vec![b' '; 16 << 20]));
    let (client, image) = client_for(&server, RegistryAuth::Anonymous).await;
    let error = client.pull_blob_stream(&image, digest(b"").as_str()).await.err().unwrap();
    assert!(
        matches!(error, OciDistributionError::ServerError { message, .. } if message.len() == 16 << 20)
    );
}

#[tokio::test]
async fn it_follows_a_descriptors_urls_and_ignores_its_size() {
    let (server, elsewhere) =
        (Server::start(|_| Reply::new(404, "")), Server::start(|_| Reply::new(200, "abc")));
    let urls = Some(vec![format!("http://{}/", elsewhere.host)]);
    let layer = OciDescriptor { digest: digest(b"abc"), size: 1, urls, ..OciDescriptor::default() };
    let (client, image) = client_for(&server, RegistryAuth::Anonymous).await;
    let mut content = Vec::new();
    client.pull_blob(&image, &layer, &mut content).await.unwrap();
    assert_eq!(content, b"abc");
}
