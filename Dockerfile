# The image runs every service. To train models in it too, build it with --build-arg EXTRAS=training (or imaging).
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
# The links in febris/ are copied as links, and point to these three folders.
COPY deploy deploy
COPY examples examples
COPY shared shared
COPY services services
COPY febris febris
ARG EXTRAS=
RUN python -m venv /opt/febris && /opt/febris/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
COPY --from=build /opt/febris /opt/febris
RUN useradd --uid 10001 --home-dir /var/lib/febris febris && install -d -o febris -g febris /var/lib/febris /var/lib/febris/models /var/lib/febris/scans /var/lib/febris/pulls
# Listening beyond loopback needs a token, so a container that is given none refuses to start.
ENV PATH=/opt/febris/bin:$PATH FEBRIS_HOME=/var/lib/febris FEBRIS_HOST=0.0.0.0 OMP_NUM_THREADS=1
USER 10001
EXPOSE 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz', timeout=5)"]
ENTRYPOINT ["febris"]
CMD ["serve"]
