# One image for every part. From the repository's root: docker build -f deploy/Dockerfile -t trainshed .
FROM python:3.12-slim-bookworm AS build
RUN python -m venv /opt/trainshed
COPY . /source
RUN TRAINSHED_CONSOLE=require /opt/trainshed/bin/pip install --no-cache-dir "/source[server]"

FROM python:3.12-slim-bookworm
# git and ssh are for jobs whose code comes from a repository.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git iproute2 libarchive13 openssh-client procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trainshed trainshed
COPY --from=build /opt/trainshed /opt/trainshed
ENV PATH=/opt/trainshed/bin:$PATH \
    TRAINSHED_HOME=/var/lib/trainshed \
    TRAINSHED_CACHE=/opt/trainshed-cache
# Debian's bubblewrap is too old for jobs that name an image. The cache stays writable for the viewers' software.
RUN python -c "from trainshed_deploy.programs.catalogue import *; BUBBLEWRAP.obtain(print); PASTA.obtain(print)" \
    && chown -R trainshed /opt/trainshed-cache
USER 10001
WORKDIR /var/lib/trainshed
ENTRYPOINT ["trainshed"]
CMD ["--help"]
