# From the project's root: docker build -f docker/Dockerfile -t streamgda .
FROM python:3.13-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streamgda streamgda
COPY consumers consumers
RUN pip install --no-cache-dir --constraint constraints.txt '.[confluent,registry]' \
    && useradd --create-home --uid 10001 streamgda

USER 10001
WORKDIR /home/streamgda
# Into the user's cache, so that a worker starts at once.
RUN streamgda compile
COPY examples/payments.py ./
RUN python payments.py payments.jsonl

ENTRYPOINT ["streamgda"]
CMD ["--help"]
