# Serves /models/model.ncf on port 8000. It needs NEURALCF_API_KEY. docs/serving.md says how to run it.
FROM python:3.11-slim

WORKDIR /build
COPY constraints.txt requirements-server.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --requirement requirements-server.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
COPY tools tools
# With --no-deps, the image has no PyTorch, so it serves and does not train.
RUN pip install --no-cache-dir --no-deps . && useradd --create-home neuralcf

USER neuralcf
WORKDIR /models
# For another port, set NEURALCF_PORT, which the server and the health check both read.
# The server may be run as the owner of the model file, who has no home folder here.
ENV NUMBA_CACHE_DIR=/tmp/numba USER=neuralcf HOME=/tmp NEURALCF_PORT=8000
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client, os, sys; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['NEURALCF_PORT']), timeout=5); server.request('GET', '/health'); sys.exit(server.getresponse().status != 200)"]
ENTRYPOINT ["neuralcf", "serve", "--host", "0.0.0.0"]
CMD ["model.ncf"]
