<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars that broker.py needs to run Apache Kafka where there is no Docker engine. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamgda</groupId>
  <artifactId>test-broker</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
