"""What looks like a credential goes, and what a diagnosis needs stays."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.redact import Numbered, address, masked, quoted, scrubbed

FORMS = [
    "http://me:{}@proxy.example:3128",
    "http://me:a/b@{}@proxy.example:3128/",
    "https_proxy=me:{}@proxy.example:3128",
    r"https_proxy=CORP\me:{}@proxy.example:3128",
    "https_proxy=me@corp.example:{}@proxy.example:3128",
    "proxy=me:{}@[::1]:3128",
    "password\t=\t{}",
    'password = """{}"""',
    "podman pull --creds me:{} registry.example/a",
    "rootpw={}",
    "rootpass={}",
    "sshpass={}",
    "wifi.psk={}",
    "joined with K10e5a1c07b::server:{}",
    "joining with token {}",
    "https://dl.example/{}ab/deb",
    "cannot fetch 'https://dl.example/{}'.",
    "https://repo.example/apt?access=a@{}",
    "https://repo.example/apt?access={}&x=1",
    "https://dl.example/{0}{0}/owner/repo",
    "REGISTRY_TOKEN={}",
    "AWS_SECRET_ACCESS_KEY=/{}",
    "proxy_password = {}",
    '{{"auth": "{}", "email": ""}}',
    "password = 'two {}'",
    r'msg="7| password = \"two {}\"" row=7',
    'authorization = ["Basic {}"]',
    "-H 'Authorization: Bearer {}'",
    "start --api-key {} --verbose",
    "curl -u me:{} localhost",
    "docker login -u me -p {} registry.example",
    "rd.iscsi.password={}",
    "nvapi-{0}{0}",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN RSA PRIVATE KEY-----\n{}",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_goes(form):
    once = scrubbed(f"before {form.format('Zq7xK2mPv9')}")
    assert "Zq7xK2mPv9" not in once
    assert once.startswith("before ")
    assert scrubbed(once) == once


@pytest.mark.parametrize(
    "text",
    [
        "https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64",
        "https://nvidia.github.io/libnvidia-container/stable/deb/$(ARCH)",
        "mok_signing_key=/var/lib/dkms/mok.key",
        "signed-by=/usr/share/keyrings/cuda-archive-keyring.gpg",
        "could not insert 'nvidia': Key was rejected by service",
        "/usr/bin/nvidia-persistenced --user nvidia-persistenced --verbose",
        "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=python, GPU has fallen off the bus.",
        "getty@tty1.service",
        "the token expired, and the password is Wrong",
        "https://dl.example/rocky/9/AppStream/x86_64/os/RPM-GPG-KEY-Rocky-9",
        "https://developer.download.nvidia.com/compute/cuda/repos/rhel9/x86_64/D42D0685.pub",
        "iommu.bypass=1",
        "pass-through: nvidia-persistenced.service",
        "GPU-12345678-1234-1234-1234-123456789abc",
        'the key "runtimes" stands twice',
    ],
)
def test_evidence_stays(text):
    assert scrubbed(text) == text


@given(st.lists(st.sampled_from([*FORMS, " ", "\n", '"', "@", "="])))
def test_no_neighbour_on_another_line_shields_a_secret(forms):
    assert "Zq7xK2mPv9" not in scrubbed("\n".join(each.format("Zq7xK2mPv9") for each in forms))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("alice:S3cretPw@proxy.example:3128", "***@proxy.example:3128"),
        ("http://alice:S3cr et@Pw@proxy.example:3128", "http://***@proxy.example:3128"),
        ("https://bob:S3c/retPw@mirror.example/cuda", "https://***@mirror.example/cuda"),
        ("https://s3.example/a.run?X-Amz-Signature=ab cd", "https://s3.example/a.run?***"),
        ("s3.example/a.run?X-Amz-Signature=abcd", "s3.example/a.run?***"),
        ("getty@tty 1", "getty@tty 1"),
        (580.1, "580.1"),
    ],
)
def test_a_refused_value_is_shown_without_its_secret(value, shown):
    assert quoted(value) == repr(shown)


@pytest.mark.parametrize("form", FORMS)
def test_numbered_masks_keep_secrets_apart_and_tell_nothing_of_them(form):
    def both(*secrets):
        mask = Numbered()
        return [masked(form.format(each), mask) for each in secrets]

    first, second, again = both("Zq7xK2mPv9", "Hw4yT8nRc3", "Zq7xK2mPv9")
    assert first == again != second
    assert both("Bd5uJ6sLe1", "Zq7xK2mPv9") == [first, second]
    assert scrubbed(first) == scrubbed(form.format("Zq7xK2mPv9"))
    assert masked(first, Numbered()) == first


def test_an_address_tells_tokens_apart_and_keeps_no_trace_of_a_password():
    one, other = (address(f"https://dl.example/{each}/deb") for each in ("Zq7xK2mPv9ab", "Hw4yT8nRc3ab"))
    assert one != other
    assert address(one) == one
    assert scrubbed(one) == "https://dl.example/***/deb"
    assert address("https://me:a/b@dl.example/deb?token=c") == "https://***@dl.example/deb?***"
