"""A real schema registry on loopback: Apicurio, in memory, with Confluent's interface."""

import contextlib
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from tests.kafka.broker import CACHE, NoBroker, free_ports, has_java, maven_folder
from tests.kafka.harness import wait_until

NAME, VERSION = "apicurio-registry-app", "2.3.1.Final"
HOME = CACHE / f"{NAME}-{VERSION}"


def _fetch():
    if not shutil.which("mvn"):
        raise NoBroker("the schema registry needs Maven")
    with maven_folder() as folder:
        artifact = f"-Dartifact=io.apicurio:{NAME}:{VERSION}:tar.gz:all"
        command = ["mvn", "-B", "-q", "dependency:copy", "-DoutputDirectory=.", artifact]
        maven = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if maven.returncode:
            raise NoBroker(f"Maven could not fetch the schema registry: {maven.stdout[-500:]}")
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder / "app", filter="data")
        if not HOME.is_dir():
            (folder / "app").rename(HOME)


@contextlib.contextmanager
def running_registry():
    """Gives the URL."""
    if not has_java():
        raise NoBroker("the schema registry needs Java 17")
    if not HOME.is_dir():
        _fetch()
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    java = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    java += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        jar = HOME / f"{NAME}-{VERSION}-runner.jar"
        process = subprocess.Popen([*java, "-jar", jar], cwd=folder, stdout=log, stderr=log)

        def answers():
            assert process.poll() is None, Path(log.name).read_text()
            with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/subjects"):
                return True

        try:
            wait_until(answers, "the schema registry")
            yield url
        finally:
            process.kill()
            process.wait()
