/*M!999999\- enable the sandbox mode */ 
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `audit` (
  `note_id` bigint(20) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_journal` (
  `name` varchar(600) NOT NULL,
  `format` int(11) NOT NULL,
  `body` longtext NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_journal` VALUES ('key `released_old`.`notes`',1,'{\"key\":{\"schema\":\"released_old\",\"table\":\"notes\",\"column\":\"id\"},\"definition\":\"`id` int(11) NOT NULL AUTO_INCREMENT\",\"counter\":\"8\",\"fenced\":true}');
INSERT INTO `gormflake_journal` VALUES ('reference `released_old`.`audit`.`note_id`=`released_old`.`notes`.`id`',1,'{\"reference\":[{\"schema\":\"released_old\",\"table\":\"audit\",\"column\":\"note_id\"},{\"schema\":\"released_old\",\"table\":\"notes\",\"column\":\"id\"}]}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `notes` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=8 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `notes` VALUES (7);
/*!50003 SET @saved_cs_client      = @@character_set_client */ ;
/*!50003 SET @saved_cs_results     = @@character_set_results */ ;
/*!50003 SET @saved_col_connection = @@collation_connection */ ;
/*!50003 SET character_set_client  = utf8mb4 */ ;
/*!50003 SET character_set_results = utf8mb4 */ ;
/*!50003 SET collation_connection  = utf8mb4_general_ci */ ;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 DEFINER=`root`@`localhost`*/ /*!50003 TRIGGER `released_old`.`gormflake_fence_notes` BEFORE INSERT ON `released_old`.`notes` FOR EACH ROW IF NEW.`id` IS NULL OR NEW.`id` = 0 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1364, MESSAGE_TEXT = 'gormflake fence v1: the application must supply the ID of notes'; END IF 
*/;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;
/*!50003 SET character_set_client  = @saved_cs_client */ ;
/*!50003 SET character_set_results = @saved_cs_results */ ;
/*!50003 SET collation_connection  = @saved_col_connection */ ;
