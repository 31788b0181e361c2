<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars that peers.py needs to run MOA. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamgda</groupId>
  <artifactId>benchmark-peers</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>nz.ac.waikato.cms.moa</groupId>
      <artifactId>moa</artifactId>
      <version>2024.07.0</version>
    </dependency>
  </dependencies>
</project>
